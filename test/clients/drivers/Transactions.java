import java.time.Duration;
import java.util.List;
import java.util.Map;

import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.ProducerFencedException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Takes an address and a topic.  See test_kafka_transaction_clients.py. */
public class Transactions {
    static String address, topic;

    static KafkaProducer<String, String> start() {
        Map<String, Object> settings = Map.of("bootstrap.servers", address, "transactional.id", topic);
        var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
        producer.initTransactions();
        return producer;
    }

    static void begin(KafkaProducer<String, String> producer, String... values) throws Exception {
        producer.beginTransaction();
        for (var value : values) producer.send(new ProducerRecord<>(topic, value)).get();
    }

    static KafkaConsumer<String, String> consumer(String group) {
        Map<String, Object> settings = Map.of("bootstrap.servers", address, "group.id", group,
            "isolation.level", "read_committed", "auto.offset.reset", "earliest", "enable.auto.commit", false);
        var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
        consumer.subscribe(List.of(topic));
        return consumer;
    }

    /** Fails unless the admin client finds the open transaction in each of its three ways. */
    static void describe(TopicPartition partition) throws Exception {
        try (var admin = Admin.create(Map.of("bootstrap.servers", address))) {
            var described = admin.describeTransactions(List.of(topic)).description(topic).get();
            var listed = admin.listTransactions().all().get().stream()
                .filter(each -> each.transactionalId().equals(topic)).findAny().orElseThrow();
            var active = admin.describeProducers(List.of(partition)).partitionResult(partition).get()
                .activeProducers().get(0);
            if (!described.state().toString().equals("Ongoing") || listed.state() != described.state()
                || !described.topicPartitions().contains(partition) || described.producerEpoch() != 2
                || active.producerId() != listed.producerId() || active.currentTransactionStartOffset().isEmpty())
                throw new AssertionError(List.of(described, listed, active));
        }
    }

    public static void main(String[] arguments) throws Exception {
        address = arguments[0];
        topic = arguments[1];
        var partition = new TopicPartition(topic, 0);
        try (var zombie = start(); var member = consumer(topic + "-offsets")) {
            while (member.assignment().isEmpty()) member.poll(Duration.ofMillis(20));
            begin(zombie, "aborted");
            zombie.abortTransaction();
            begin(zombie, "a", "b");
            zombie.sendOffsetsToTransaction(Map.of(partition, new OffsetAndMetadata(1)), member.groupMetadata());
            zombie.commitTransaction();
            begin(zombie, "zombie");
            describe(partition);
            try (var successor = start()) {
                begin(successor, "c");
                successor.commitTransaction();
            }
            zombie.commitTransaction();
        } catch (ProducerFencedException expected) {
            System.out.println("fenced");
        }
        try (var reader = consumer(topic)) {
            for (int left = 3; left > 0; ) {
                for (var record : reader.poll(Duration.ofMillis(20))) {
                    System.out.println(record.value());
                    left--;
                }
            }
        }
    }
}
