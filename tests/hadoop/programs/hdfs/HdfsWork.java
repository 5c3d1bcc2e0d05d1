import java.io.BufferedReader;
import java.io.FileReader;
import java.io.IOException;
import java.util.Arrays;
import java.util.Random;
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

    private HdfsWork() throws IOException {
        files = (DistributedFileSystem) FileSystem.get(new HdfsConfiguration());
        new Random(1).nextBytes(PATTERN);
        System.arraycopy(PATTERN, 0, PATTERN, PERIOD, PIECE);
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
            case "erasure-code" -> {
                files.enableErasureCodingPolicy("XOR-2-1-1024k");
                files.mkdirs(path);
                files.setErasureCodingPolicy(path, "XOR-2-1-1024k");
            }
            default -> throw new IllegalArgumentException(verb);
        }
        return "";
    }

    public static void main(String[] arguments) throws Exception {
        HdfsWork work = new HdfsWork();
        BufferedReader commands =
                new BufferedReader(new FileReader(arguments[0]));
        for (int number = 0; ; number++) {
            String line;
            while ((line = commands.readLine()) == null) {
                Thread.sleep(10);
            }
            String[] words = line.split(" ");
            long start = System.nanoTime();
            String more = work.obey(words[0], new Path(words[1]), Long.parseLong(words[2]));
            System.out.println("done " + number + " " + (System.nanoTime() - start) / 1e9 + more);
        }
    }
}
