import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.serialization.*;

/**
 * Takes an address and a topic.  Produces numbers under 20 keys until it reads a line, and prints
 * "sent" and their count.  A group of each protocol prints what it reads until the input ends.
 */
public class Traffic {
    static volatile boolean stopped, ended;

    static void consume(String address, String topic, String protocol) {
        Map<String, Object> settings = Map.of("bootstrap.servers", address, "group.id", "java-" + protocol,
            "group.protocol", protocol, "auto.offset.reset", "earliest", "auto.commit.interval.ms", 200);
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            while (!ended)
                for (var record : consumer.poll(Duration.ofMillis(100)))
                    System.out.println("java-" + protocol + " " + record.key() + " " + record.value());
        }
    }

    public static void main(String[] arguments) throws Exception {
        for (String protocol : List.of("classic", "consumer"))
            new Thread(() -> consume(arguments[0], arguments[1], protocol)).start();
        new Thread(() -> {
            var input = new Scanner(System.in);
            input.nextLine();
            stopped = true;
            input.hasNext();
            ended = true;
        }).start();

        Map<String, Object> settings = Map.of("bootstrap.servers", arguments[0], "delivery.timeout.ms", 600000);
        int sent = 0;
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            for (; !stopped; sent++) {
                producer.send(new ProducerRecord<>(arguments[1], "java" + sent % 20, String.valueOf(sent)));
                Thread.sleep(5);
            }
        }
        System.out.println("sent " + sent);
    }
}
