import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.table.api.TableEnvironment;

/** Runs a folder's job.sql under its config.yaml, on a cluster inside this process. */
public class FlinkSql {
    public static void main(String[] arguments) throws Exception {
        var tables = TableEnvironment.create(GlobalConfiguration.loadConfiguration(arguments[0]));
        for (String statement : Files.readString(Path.of(arguments[0], "job.sql")).strip().split(";")) {
            tables.executeSql(statement).await();
        }
        System.exit(0);
    }
}
