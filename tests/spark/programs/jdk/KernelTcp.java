import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.List;

/** Tells by the kernel's count of TCP segments whether traffic has left TCP. */
final class KernelTcp {
    private static final boolean UNDER_SHUNT = Boolean.getBoolean("shunt");
    private static final Duration PATIENCE = Duration.ofSeconds(30);

    static long segmentsSent() throws IOException {
        List<List<String>> rows = Files.readAllLines(Path.of("/proc/net/snmp")).stream()
                .filter(line -> line.startsWith("Tcp:"))
                .map(line -> List.of(line.split(" ")))
                .toList();
        return Long.parseLong(rows.get(1).get(rows.get(0).indexOf("OutSegs")));
    }

    /** Opens a connection and, under Shunt, uses it until both directions have left TCP. */
    static End.Pair openAndLeave(String api) throws Exception {
        End.Pair pair = End.Pair.open(api);
        Instant deadline = Instant.now().plus(PATIENCE);

        while (!exchangeAvoidsTcp(pair) && UNDER_SHUNT) {
            if (Instant.now().isAfter(deadline)) {
                throw new IllegalStateException("the connection stayed on TCP");
            }
        }
        return pair;
    }

    private static boolean exchangeAvoidsTcp(End.Pair pair) throws Exception {
        long before = segmentsSent();
        pass(pair.near(), pair.far());
        pass(pair.far(), pair.near());
        return segmentsSent() == before;
    }

    private static void pass(End from, End to) throws Exception {
        from.writeFully(ByteBuffer.allocate(100));
        to.readFully(ByteBuffer.allocate(100));
    }
}
