import java.time.Duration;
import java.util.Properties;

import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.TimeWindows;

/**
 * A Streams application.  Takes an address and a directory for its state.  It counts the records of
 * "left" by value and by key and second, and joins them to those of "right" with the same key and time.
 */
public class Counter {
    public static void main(String[] arguments) {
        var builder = new StreamsBuilder();
        KStream<String, String> left = builder.stream("left"), right = builder.stream("right");
        var grace = Duration.ofDays(1);
        left.groupBy((key, value) -> value.substring(value.length() - 1)).count()
            .toStream().mapValues(String::valueOf).to("counts");
        left.groupByKey().windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofSeconds(1), grace)).count()
            .toStream((window, count) -> window.key() + "@" + window.window().start())
            .mapValues(String::valueOf).to("windows");
        left.join(right, (a, b) -> a + "+" + b, JoinWindows.ofTimeDifferenceAndGrace(Duration.ZERO, grace))
            .to("pairs");

        var settings = new Properties();
        settings.put("application.id", "counter");
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("state.dir", arguments[1]);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        var streams = new KafkaStreams(builder.build(), settings);
        streams.setStateListener((state, before) -> {
            if (state == KafkaStreams.State.ERROR) Runtime.getRuntime().halt(1);
        });
        streams.start();
    }
}
