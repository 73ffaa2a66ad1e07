import java.nio.ByteBuffer;
import java.util.HexFormat;
import org.apache.kafka.common.record.internal.MemoryRecords;

/** Says for each batch, given in hex, whether Kafka's client library can read its records. */
public class ReadBatches {
    public static void main(String[] batches) {
        for (String hex : batches) {
            try {
                ByteBuffer bytes = ByteBuffer.wrap(HexFormat.of().parseHex(hex));
                MemoryRecords.readableRecords(bytes).records().forEach(record -> record.value());
                System.out.println("read");
            } catch (RuntimeException error) {
                System.out.println("failed");
            }
        }
    }
}
