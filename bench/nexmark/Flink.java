// Runs one query on Flink in streaming mode, in this process. It first prints the number of
// rows of the final answer, which also warms the JVM up, and then the seconds of a run into a
// sink that discards them.
//
// Arguments: the query, and the statements that declare its tables.

import java.util.Arrays;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.TableEnvironment;

public class Flink {
    public static void main(String[] args) throws Exception {
        var settings = new Configuration();
        settings.setString("parallelism.default", "" + Runtime.getRuntime().availableProcessors());
        settings.setString("table.local-time-zone", "UTC");
        settings.setString("table.exec.mini-batch.enabled", "true");
        settings.setString("table.exec.mini-batch.allow-latency", "2s");
        settings.setString("table.exec.mini-batch.size", "50000");
        settings.setString("table.optimizer.distinct-agg.split.enabled", "true");
        settings.setString("pipeline.object-reuse", "true");
        for (var address : new String[] {"rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"}) {
            settings.setString(address, "127.0.0.1");
        }
        var flink = TableEnvironment.create(EnvironmentSettings.newInstance().inStreamingMode().withConfiguration(settings).build());
        Arrays.stream(args).skip(1).forEach(flink::executeSql);

        Object rows = 0;
        for (var counts = flink.executeSql("SELECT count(*) FROM (" + args[0] + ")").collect(); counts.hasNext(); ) {
            rows = counts.next().getField(0);
        }
        System.out.println(rows);
        long start = System.nanoTime();
        flink.sqlQuery(args[0]).executeInsert(TableDescriptor.forConnector("blackhole").build()).await();
        System.out.println((System.nanoTime() - start) / 1e9);
        System.exit(0);
    }
}
