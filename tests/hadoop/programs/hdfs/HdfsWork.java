import java.io.BufferedReader;
import java.io.FileReader;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.concurrent.FutureTask;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.client.HdfsDataOutputStream;

/**
 * A client of HDFS that checks every byte. It follows a file of commands, and answers each with
 * its line number and the seconds that it took.
 */
public final class HdfsWork {
    private static final int PIECE = 1 << 20;
    private static final int SMALL = 4096;

    /** Every file repeats these bytes. Their count is prime, so a misplaced piece shows. */
    private static final int PERIOD = 1_048_583;
    private static final byte[] PATTERN = new byte[PERIOD + PIECE];

    private final DistributedFileSystem files;
    private final byte[] buffer = new byte[PIECE];
    private FSDataOutputStream open;

    static {
        new Random(1).nextBytes(PATTERN);
        System.arraycopy(PATTERN, 0, PATTERN, PERIOD, PIECE);
    }

    private HdfsWork(DistributedFileSystem files) {
        this.files = files;
    }

    private void check(long offset, int size) throws IOException {
        int start = (int) (offset % PERIOD);
        if (!Arrays.equals(buffer, 0, size, PATTERN, start, start + size)) {
            throw new IOException("wrong bytes at " + offset);
        }
    }

    private void append(int size) throws IOException {
        open.write(PATTERN, (int) (open.getPos() % PERIOD), size);
    }

    private void appendPieces(long count) throws IOException {
        for (long i = 0; i < count; i++) {
            append(PIECE);
        }
    }

    private void read(Path path, long count) throws IOException {
        try (FSDataInputStream in = files.open(path)) {
            for (long offset = 0; offset < count * PIECE; offset += PIECE) {
                in.readFully(buffer);
                check(offset, PIECE);
            }
        }
    }

    private void readAtRandom(Path path, long count) throws IOException {
        long places = files.getFileStatus(path).getLen() / SMALL;
        Random random = new Random(count);
        try (FSDataInputStream in = files.open(path)) {
            for (long i = 0; i < count; i++) {
                long offset = random.nextLong(places) * SMALL;
                in.readFully(offset, buffer, 0, SMALL);
                check(offset, SMALL);
            }
        }
    }

    private void flushOften(Path path, long count) throws IOException {
        open = files.create(path);
        for (long i = 0; i < count; i++) {
            append(SMALL);
            open.hflush();
        }
        open.close();
    }

    /** Counts are of mebibytes, or of calls. Returns anything more that there is to say. */
    private String obey(String verb, Path path, long count) throws IOException {
        switch (verb) {
            case "write" -> {
                open = files.create(path);
                appendPieces(count);
                open.close();
            }
            case "begin" -> {
                open = files.create(path);
                appendPieces(count);
                open.hflush();
                return " replicas " + ((HdfsDataOutputStream) open).getCurrentBlockReplication();
            }
            case "finish" -> {
                appendPieces(count);
                open.close();
            }
            case "read" -> read(path, count);
            case "pread" -> readAtRandom(path, count);
            case "hflush" -> flushOften(path, count);
            case "stat" -> {
                for (long i = 0; i < count; i++) {
                    files.getFileStatus(path);
                }
            }
            case "delete" -> files.delete(path, true);
            case "erasure-code" -> {
                files.enableErasureCodingPolicy("XOR-2-1-1024k");
                files.mkdirs(path);
                files.setErasureCodingPolicy(path, "XOR-2-1-1024k");
            }
            default -> throw new IllegalArgumentException(verb);
        }
        return "";
    }

    /** Each thread has a file of its own, in the folder `path`. */
    private String obeyTogether(String verb, Path path, long count, int threads) throws Exception {
        List<FutureTask<String>> tasks = new ArrayList<>();
        for (int i = 0; i < threads; i++) {
            Path own = new Path(path, "part-" + i);
            tasks.add(new FutureTask<>(() -> new HdfsWork(files).obey(verb, own, count)));
            new Thread(tasks.get(i)).start();
        }
        for (FutureTask<String> task : tasks) {
            task.get();
        }
        return "";
    }

    public static void main(String[] arguments) throws Exception {
        HdfsWork work =
                new HdfsWork((DistributedFileSystem) FileSystem.get(new HdfsConfiguration()));
        BufferedReader commands =
                new BufferedReader(new FileReader(arguments[0]));
        for (int number = 0; ; number++) {
            String line;
            while ((line = commands.readLine()) == null) {
                Thread.sleep(10);
            }
            String[] words = line.split(" ");
            long start = System.nanoTime();
            Path path = new Path(words[1]);
            long count = Long.parseLong(words[2]);
            int threads = Integer.parseInt(words[3]);
            String more = threads == 1 ? work.obey(words[0], path, count)
                                       : work.obeyTogether(words[0], path, count, threads);
            System.out.println("done " + number + " " + (System.nanoTime() - start) / 1e9 + more);
        }
    }
}
