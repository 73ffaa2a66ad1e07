import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BooleanSupplier;

import com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.internals.Exit;

/**
 * Runs one main class after another, to spare each the start of a JVM.  A line of input is a JSON
 * array: the program's input, its class, its arguments.  A line of output is [status, out, err].
 */
public class KafkaTools {
    static class Exited extends Error {}

    static Integer status;

    public static void main(String[] unused) throws Exception {
        var json = new ObjectMapper();
        var commands = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var results = System.out;
        var hooks = new ArrayList<Runnable>();
        Exit.setShutdownHookAdder((name, hook) -> hooks.add(hook));
        Exit.setExitProcedure((code, message) -> {
            status = status == null ? code : status;
            throw new Exited();
        });
        for (String line; (line = commands.readLine()) != null; ) {
            var words = List.of(json.readValue(line, String[].class));
            var out = new ByteArrayOutputStream();
            var err = new ByteArrayOutputStream();
            System.setIn(new ByteArrayInputStream(words.get(0).getBytes(StandardCharsets.UTF_8)));
            System.setOut(new PrintStream(out, true));
            System.setErr(new PrintStream(err, true));
            run(words.get(1), words.subList(2, words.size()).toArray(String[]::new));
            hooks.forEach(Runnable::run);
            hooks.clear();
            results.write(json.writeValueAsBytes(List.of(status, out.toString(), err.toString())));
            results.println();
        }
        System.exit(0);
    }

    static void run(String name, String[] arguments) throws Exception {
        status = null;
        try {
            var main = Class.forName(name).getDeclaredMethod("main", String[].class);
            main.setAccessible(true);
            main.invoke(null, (Object) arguments);
            status = 0;
        } catch (InvocationTargetException thrown) {
            if (status == null) {
                thrown.getCause().printStackTrace();
                status = 1;
            }
        }
    }
}

/**
 * Takes an address and a topic of four partitions.  Two static, cooperative members join, one
 * restarts, and each prints how many partitions it gains and loses.
 */
class Rebalances implements ConsumerRebalanceListener {
    final String name;
    final KafkaConsumer<String, String> consumer;

    Rebalances(String name, String address, String topic) {
        var settings = new HashMap<String, Object>();
        settings.put("bootstrap.servers", address);
        settings.put("group.id", topic);
        settings.put("group.instance.id", name);
        settings.put("partition.assignment.strategy", CooperativeStickyAssignor.class.getName());
        settings.put("heartbeat.interval.ms", 100);
        settings.put("session.timeout.ms", 300000);
        settings.put("fetch.max.wait.ms", 50);
        this.name = name;
        consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
        consumer.subscribe(List.of(topic), this);
    }

    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        if (!partitions.isEmpty()) {
            System.out.println(name + " +" + partitions.size());
        }
    }

    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        System.out.println(name + " -" + partitions.size());
    }

    int poll() {
        consumer.poll(Duration.ofMillis(20));
        return consumer.assignment().size();
    }

    int generation() {
        return consumer.groupMetadata().generationId();
    }

    static void until(BooleanSupplier condition) {
        long deadline = System.nanoTime() + Duration.ofMinutes(2).toNanos();
        while (!condition.getAsBoolean()) {
            if (System.nanoTime() > deadline) {
                throw new IllegalStateException("gave up waiting for a rebalance");
            }
        }
    }

    public static void main(String[] arguments) {
        var first = new Rebalances("first", arguments[0], arguments[1]);
        until(() -> first.poll() == 4);
        var second = new Rebalances("second", arguments[0], arguments[1]);
        until(() -> first.poll() == 2 & second.poll() == 2 && first.generation() == second.generation());
        int generation = first.generation();
        first.consumer.close();
        var restarted = new Rebalances("first", arguments[0], arguments[1]);
        until(() -> restarted.poll() == 2 & second.poll() == 2);
        System.out.println("rebalances: " + (restarted.generation() - generation));
        restarted.consumer.close();
        second.consumer.close();
    }
}
