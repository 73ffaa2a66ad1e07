// Usage: ResizeProducer ADDRESS TOPIC [SETTING=VALUE...].  See test_kafka_resize_clients.py.

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Properties;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

public class ResizeProducer {
    public static void main(String[] arguments) throws Exception {
        var settings = new Properties();
        settings.put("bootstrap.servers", arguments[0]);
        for (int i = 2; i < arguments.length; i++)
            settings.put(arguments[i].split("=")[0], arguments[i].split("=")[1]);
        boolean transactional = settings.containsKey("transactional.id");
        var input = new BufferedReader(new InputStreamReader(System.in));
        var room = new Semaphore(1000);
        var failures = new AtomicInteger();
        var highest = new AtomicInteger();
        int sent = 0;
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            if (transactional) producer.initTransactions();
            for (String line; (line = input.readLine()) != null; ) {
                if (line.equals("highest")) System.out.println(highest);
                do {
                    if (transactional) producer.beginTransaction();
                    for (int i = 0; i < 1000; i++, sent++) {
                        room.acquire();
                        var record = new ProducerRecord<>(arguments[1], "key-" + sent % 50, "" + sent);
                        producer.send(record, (metadata, error) -> {
                            if (error != null || metadata.offset() < -1) failures.incrementAndGet();
                            highest.accumulateAndGet(metadata.partition(), Math::max);
                            room.release();
                        });
                    }
                    if (transactional) producer.commitTransaction();
                } while (!line.equals("burst") && !input.ready());
                if (line.equals("burst")) {
                    producer.flush();
                    System.out.println(sent + " " + failures);
                }
            }
        }
    }
}
