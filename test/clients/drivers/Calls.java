import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.sql.Types;
import java.time.OffsetDateTime;

/** Runs the calls of test_drivers.py with JDBC, and prints "ok" or the error for each. */
public class Calls {
    static void bind(PreparedStatement call, int n, String type, String value) throws SQLException {
        switch (type) {
            case "text", "regclass" -> call.setString(n, value);
            case "text[]" -> call.setObject(n, new String[] {value});
            case "bytea" -> call.setBytes(n, value.getBytes());
            case "integer" -> call.setInt(n, Integer.parseInt(value));
            case "bigint" -> call.setLong(n, Long.parseLong(value));
            case "boolean" -> call.setBoolean(n, Boolean.parseBoolean(value));
            case "timestamp with time zone" -> call.setObject(n, OffsetDateTime.parse(value));
            // JDBC has no types of its own for the rest.
            case "interval" -> call.setObject(n, value + " ms", Types.OTHER);
            default -> call.setObject(n, value, Types.OTHER);
        }
    }

    public static void main(String[] arguments) throws Exception {
        String url = "jdbc:postgresql://127.0.0.1:%s/%s?user=%s".formatted(
                System.getenv("PGPORT"), System.getenv("PGDATABASE"), System.getenv("PGUSER"));
        try (Connection db = DriverManager.getConnection(url)) {
            for (String line : new BufferedReader(new InputStreamReader(System.in)).lines().toList()) {
                String[] fields = line.split("\t");
                db.setAutoCommit(line.startsWith("CALL"));
                try (PreparedStatement call = db.prepareStatement(fields[0])) {
                    for (int n = 1; 2 * n < fields.length; n++) {
                        bind(call, n, fields[2 * n - 1], fields[2 * n]);
                    }
                    call.execute();
                    System.out.println("ok");
                } catch (SQLException error) {
                    System.out.println(line + ": " + error);
                }
                if (!db.getAutoCommit()) {
                    db.rollback();
                }
            }
        }
    }
}
