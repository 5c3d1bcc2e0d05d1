import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.SplittableRandom;
import org.apache.spark.HashPartitioner;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/**
 * {@code ShuffleJob sort|fetch EXECUTORS MEGABYTES} times the tests' TeraSort on generated records,
 * or a stage that does nothing but fetch large values.
 */
public final class ShuffleJob {
    private static final int RECORD_BYTES = 100;
    private static final int VALUE_BYTES = 64 * 1024;
    private static final int FETCHES = 10;
    private static final int PARTITIONS = 12;

    public static void main(String[] args) throws Exception {
        int executors = Integer.parseInt(args[1]);
        long bytes = Long.parseLong(args[2]) * 1_000_000;
        boolean sorts = args[0].equals("sort");
        SparkConf conf = new SparkConf().set("spark.shuffle.compress", String.valueOf(sorts));

        try (JavaSparkContext context = new JavaSparkContext(conf)) {
            Tally tally = new Tally();

            context.sc().addSparkListener(tally);
            /* The driver is in this list too. */
            while (context.sc().getExecutorMemoryStatus().size() <= executors) {
                Thread.sleep(20);
            }
            long elapsed = sorts ? sort(context, bytes) : fetch(context, bytes);

            context.sc().listenerBus().waitUntilEmpty();
            if (!tally.failures().isEmpty()) {
                throw new IllegalStateException(tally.failures().toString());
            }
            System.out.println("job_us " + elapsed / 1e3);
            System.out.println("payload_bytes " + tally.fetchedBytes());
        }
    }

    private static long sort(JavaSparkContext context, long bytes) {
        long start = System.nanoTime();
        long sorted = TeraSort.run(generate(context, bytes, RECORD_BYTES), PARTITIONS, TeraSort.NOBODY)
                .stream().mapToLong(summary -> Long.parseLong(summary.split(" ")[0])).sum();

        check(sorted, bytes, RECORD_BYTES);
        return System.nanoTime() - start;
    }

    /** Spark keeps the shuffle's files, so only the first count runs the stage that writes them. */
    private static long fetch(JavaSparkContext context, long bytes) {
        JavaPairRDD<Integer, byte[]> shuffled = generate(context, bytes, VALUE_BYTES)
                .mapToPair(value -> new Tuple2<>((int) value[0], value))
                .partitionBy(new HashPartitioner(PARTITIONS));
        long start = 0;

        for (int round = -FETCHES; round < FETCHES; round++) {
            start = round == 0 ? System.nanoTime() : start;
            check(shuffled.count(), bytes, VALUE_BYTES);
        }
        return (System.nanoTime() - start) / FETCHES;
    }

    private static void check(long records, long bytes, int size) {
        if (records != bytes / size / PARTITIONS * PARTITIONS) {
            throw new IllegalStateException("the job has found " + records + " records");
        }
    }

    private static JavaRDD<byte[]> generate(JavaSparkContext context, long bytes, int size) {
        int perPartition = (int) (bytes / size / PARTITIONS);

        return context.parallelize(Collections.nCopies(PARTITIONS, perPartition), PARTITIONS)
                .mapPartitionsWithIndex((partition, counts) -> {
                    SplittableRandom random = new SplittableRandom(partition);
                    List<byte[]> records = new ArrayList<>();

                    for (int left = counts.next(); left > 0; left--) {
                        byte[] record = new byte[size];
                        random.nextBytes(record);
                        records.add(record);
                    }
                    return records.iterator();
                }, false);
    }
}
