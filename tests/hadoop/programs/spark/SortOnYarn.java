import java.util.List;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;

/** SortOnYarn INPUT RECORD_SIZE VICTIM OUTPUT: sorts records in HDFS, and gives an account. */
public final class SortOnYarn {
    private static final int PARTITIONS = 8;

    public static void main(String[] arguments) throws Exception {
        try (JavaSparkContext context = new JavaSparkContext(new SparkConf())) {
            Tally tally = new Tally();
            context.sc().addSparkListener(tally);
            long start = System.nanoTime();
            List<String> partitions = TeraSort.run(
                    context.binaryRecords(arguments[0], Integer.parseInt(arguments[1])),
                    PARTITIONS, Integer.parseInt(arguments[2]));
            long milliseconds = (System.nanoTime() - start) / 1_000_000;
            context.sc().listenerBus().waitUntilEmpty();

            FileSystem files = FileSystem.get(context.hadoopConfiguration());
            try (FSDataOutputStream out = files.create(new Path(arguments[3]))) {
                out.writeBytes("fetched " + tally.fetchedBytes() + "\n");
                out.writeBytes("largest_fetch " + tally.largestFetch() + "\n");
                out.writeBytes("milliseconds " + milliseconds + "\n");
                out.writeBytes("failed " + tally.failures().size() + "\n");
                out.writeBytes("lost " + tally.lostExecutors() + "\n");
                for (String partition : partitions) {
                    out.writeBytes("partition " + partition + "\n");
                }
            }
        }
    }
}
