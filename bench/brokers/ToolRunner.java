import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Arrays;

/**
 * Runs Kafka's tools in one JVM, so that a short run does not measure the client's compiler.
 * Each line of input is a class and its arguments, separated by tabs.
 */
public class ToolRunner {
    public static void main(String[] unused) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split("\t");
            Object arguments = Arrays.copyOfRange(words, 1, words.length);
            Class.forName(words[0]).getMethod("main", String[].class).invoke(null, arguments);
            System.out.println("END OF TOOL");
        }
    }
}
