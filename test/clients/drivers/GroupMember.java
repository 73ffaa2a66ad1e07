import java.time.Duration;
import java.util.Map;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Takes an address, a group and a pattern.  Prints and commits records until its input ends. */
public class GroupMember {
    static volatile boolean ended;

    public static void main(String[] arguments) {
        Map<String, Object> settings = Map.of("bootstrap.servers", arguments[0], "group.id", arguments[1],
            "group.protocol", "consumer", "auto.offset.reset", "earliest", "enable.auto.commit", false);
        new Thread(() -> {
            new java.util.Scanner(System.in).hasNext();
            ended = true;
        }).start();
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(new SubscriptionPattern(arguments[2]));
            while (!ended) {
                var records = consumer.poll(Duration.ofMillis(100));
                records.forEach(record -> System.out.println(record.value()));
                if (!records.isEmpty())
                    consumer.commitSync();
            }
        }
    }
}
