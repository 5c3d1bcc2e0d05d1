import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.zip.CRC32;
import org.apache.spark.HashPartitioner;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import scala.Tuple2;

/** Sorts records by shuffling each one to the partition that owns its range of keys. */
public final class TeraSort {
    public static final int NOBODY = -1;
    private static final int RECORDS_BEFORE_DEATH = 1000;

    /**
     * Returns "COUNT CRC" for each sorted partition, in key order. The executor that first tries
     * partition {@code victim} is killed while it fetches.
     */
    public static List<String> run(JavaRDD<byte[]> records, int partitions, int victim) {
        return records.mapToPair(record -> new Tuple2<>(rangeOf(record, partitions), record))
                .partitionBy(new HashPartitioner(partitions))
                .values()
                .mapPartitions(fetched -> List.of(summarize(sort(fetched, victim))).iterator())
                .collect();
    }

    private static int rangeOf(byte[] record, int partitions) {
        return Byte.toUnsignedInt(record[0]) * partitions / 256;
    }

    private static List<byte[]> sort(Iterator<byte[]> fetched, int victim) throws Exception {
        TaskContext task = TaskContext.get();
        boolean doomed = task.partitionId() == victim
                && task.stageAttemptNumber() == 0
                && task.attemptNumber() == 0;
        List<byte[]> records = new ArrayList<>();

        while (fetched.hasNext()) {
            records.add(fetched.next());
            if (doomed && records.size() == RECORDS_BEFORE_DEATH) {
                killThisExecutor();
            }
        }
        records.sort(Arrays::compareUnsigned);
        return records;
    }

    /** Runtime.halt would still run Shunt's exit path; a real kill does not. */
    private static void killThisExecutor() throws IOException, InterruptedException {
        String kill = "kill -KILL " + ProcessHandle.current().pid();
        new ProcessBuilder("/bin/sh", "-c", kill).start().waitFor();
    }

    private static String summarize(List<byte[]> records) {
        CRC32 crc = new CRC32();
        records.forEach(crc::update);
        return records.size() + " " + crc.getValue();
    }
}
