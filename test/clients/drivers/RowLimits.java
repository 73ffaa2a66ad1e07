import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;

/** For test_delivery_guard.py: consumes with JDBC in pages, or with a limit on rows. */
public class RowLimits {
    public static void main(String[] arguments) throws Exception {
        String url = "jdbc:postgresql://127.0.0.1:%s/%s?user=%s".formatted(
                System.getenv("PGPORT"), System.getenv("PGDATABASE"), System.getenv("PGUSER"));
        boolean pages = arguments[0].equals("pages");
        try (Connection db = DriverManager.getConnection(url);
                PreparedStatement query = db.prepareStatement("SELECT * FROM topics.consume('t', 'g')")) {
            db.setAutoCommit(!pages);
            if (pages) {
                query.setFetchSize(7);
            } else {
                query.setMaxRows(2);
            }
            int rows = 0;
            try (ResultSet result = query.executeQuery()) {
                while (result.next()) {
                    rows++;
                }
            }
            if (pages) {
                db.commit();
            }
            System.out.println(rows);
        } catch (SQLException error) {
            System.out.println(error.getSQLState());
        }
    }
}
