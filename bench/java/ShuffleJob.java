import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.SplittableRandom;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;

/** Times the tests' TeraSort on generated records: {@code ShuffleJob EXECUTORS MEGABYTES}. */
public final class ShuffleJob {
    private static final int RECORD_BYTES = 100;
    private static final int PARTITIONS = 12;

    public static void main(String[] args) throws Exception {
        int executors = Integer.parseInt(args[0]);
        int perPartition = (int) (Long.parseLong(args[1]) * 1_000_000 / RECORD_BYTES / PARTITIONS);

        try (JavaSparkContext context = new JavaSparkContext()) {
            Tally tally = new Tally();

            context.sc().addSparkListener(tally);
            /* The driver is in this list too. */
            while (context.sc().getExecutorMemoryStatus().size() <= executors) {
                Thread.sleep(20);
            }
            long start = System.nanoTime();
            long sorted = TeraSort.run(generate(context, perPartition), PARTITIONS, TeraSort.NOBODY)
                    .stream().mapToLong(summary -> Long.parseLong(summary.split(" ")[0])).sum();
            long elapsed = System.nanoTime() - start;

            context.sc().listenerBus().waitUntilEmpty();
            if (sorted != (long) perPartition * PARTITIONS || !tally.failures().isEmpty()) {
                throw new IllegalStateException(sorted + " records sorted; " + tally.failures());
            }
            System.out.println("job_us " + elapsed / 1e3);
            System.out.println("payload_bytes " + tally.fetchedBytes());
        }
    }

    private static JavaRDD<byte[]> generate(JavaSparkContext context, int perPartition) {
        return context.parallelize(Collections.nCopies(PARTITIONS, perPartition), PARTITIONS)
                .mapPartitionsWithIndex((partition, counts) -> {
                    SplittableRandom random = new SplittableRandom(partition);
                    List<byte[]> records = new ArrayList<>();

                    for (int left = counts.next(); left > 0; left--) {
                        byte[] record = new byte[RECORD_BYTES];
                        random.nextBytes(record);
                        records.add(record);
                    }
                    return records.iterator();
                }, false);
    }
}
