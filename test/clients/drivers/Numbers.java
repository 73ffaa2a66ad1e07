import java.util.ArrayList;
import java.util.List;
import java.util.Map;

import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.source.ExactlyOnceSupport;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/** A source for Kafka Connect that counts up from 0 into the topic "numbers". */
public class Numbers extends SourceConnector {
    static final Map<String, String> SOURCE = Map.of("source", "numbers");

    public String version() { return "1"; }
    public void start(Map<String, String> settings) {}
    public void stop() {}
    public ConfigDef config() { return new ConfigDef(); }
    public Class<? extends Task> taskClass() { return Counting.class; }
    public List<Map<String, String>> taskConfigs(int most) { return List.of(Map.of()); }

    public ExactlyOnceSupport exactlyOnceSupport(Map<String, String> settings) {
        return ExactlyOnceSupport.SUPPORTED;
    }

    public static class Counting extends SourceTask {
        long next;

        public String version() { return "1"; }
        public void stop() {}

        public void start(Map<String, String> settings) {
            var offset = context.offsetStorageReader().offset(SOURCE);
            next = offset == null ? 0 : (Long) offset.get("next");
        }

        public List<SourceRecord> poll() throws InterruptedException {
            var records = new ArrayList<SourceRecord>();
            Thread.sleep(5);
            while (records.size() < 10) {
                var value = String.valueOf(next++);
                records.add(new SourceRecord(SOURCE, Map.of("next", next), "numbers", Schema.STRING_SCHEMA, value));
            }
            return records;
        }
    }
}
