import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/**
 * {@code HadoopClient rpc|blocks ADDRESS PORT FILE THREADS}: prints the CRC that each thread ends
 * with. RPC callers each take an equal share of the file. For blocks, even threads read the whole
 * file from the server and odd threads write it.
 */
public final class HadoopClient {
    public static void main(String[] args) throws Exception {
        InetSocketAddress server = new InetSocketAddress(args[1], Integer.parseInt(args[2]));
        byte[] data = Files.readAllBytes(Path.of(args[3]));
        int threads = Integer.parseInt(args[4]);
        List<Callable<Long>> work = switch (args[0]) {
            case "rpc" -> Rpc.callers(server, data, threads);
            case "blocks" -> transfers(server, data, threads);
            default -> throw new IllegalArgumentException("expected rpc or blocks: " + args[0]);
        };

        ExecutorService pool = Executors.newFixedThreadPool(threads);
        try {
            for (Future<Long> crc : pool.invokeAll(work)) {
                System.out.println("crc " + crc.get());
            }
        } finally {
            pool.shutdownNow();
        }
    }

    private static List<Callable<Long>> transfers(
            InetSocketAddress server, byte[] data, int count) {
        List<Callable<Long>> work = new ArrayList<>();
        for (int i = 0; i < count; i++) {
            work.add(i % 2 == 0 ? () -> Blocks.read(server) : () -> Blocks.write(server, data));
        }
        return work;
    }
}
