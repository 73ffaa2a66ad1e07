import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executors;

import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Transactional producers with the default settings, each on a partition of its own.  A line of input
 * is an address, a topic, and the numbers of producers, of records in a transaction and of seconds.
 * A line of output is the number of transactions that committed, and the seconds that they took,
 * or else "failed:" and why.
 */
public class TransactionLoad {
    static long commitUntil(long deadline, KafkaProducer<byte[], byte[]> producer, String topic,
                            int partition, int records) {
        var value = new byte[100];
        long count = 0;
        new Random().nextBytes(value);
        do {
            producer.beginTransaction();
            for (int i = 0; i < records; i++) producer.send(new ProducerRecord<>(topic, partition, null, value));
            producer.commitTransaction();
            count++;
        } while (System.nanoTime() < deadline);
        return count;
    }

    static String run(String address, String topic, int count, int records, double seconds) throws Exception {
        List<KafkaProducer<byte[], byte[]>> producers = new ArrayList<>();
        var threads = Executors.newFixedThreadPool(count);
        try {
            for (int n = 0; n < count; n++) {
                Map<String, Object> settings = Map.of("bootstrap.servers", address, "transactional.id", "java-" + n);
                producers.add(new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer()));
                producers.get(n).initTransactions();
                commitUntil(System.nanoTime(), producers.get(n), topic, n, records);
            }
            long started = System.nanoTime(), deadline = started + (long) (seconds * 1e9), total = 0;
            var loops = producers.stream().<Callable<Long>>map(producer ->
                () -> commitUntil(deadline, producer, topic, producers.indexOf(producer), records));
            for (var committed : threads.invokeAll(loops.toList())) total += committed.get();
            return total + " " + (System.nanoTime() - started) / 1e9;
        } catch (ExecutionException | KafkaException failure) {
            return "failed: " + failure.toString().lines().findFirst().orElse("");
        } finally {
            threads.shutdown();
            producers.forEach(KafkaProducer::close);
        }
    }

    public static void main(String[] unused) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            var words = line.split(" ");
            System.out.println(run(words[0], words[1], Integer.parseInt(words[2]),
                Integer.parseInt(words[3]), Double.parseDouble(words[4])));
        }
    }
}
