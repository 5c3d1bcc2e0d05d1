import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.zip.CRC32;

/**
 * {@code Habits FILE CASE}: does what JVMs do to sockets, with the file's bytes as traffic, and
 * prints one "NAME: OBSERVATION" line per finding. A case is one of:
 *
 * <pre>
 * echo/API                          send the file and read it back
 * close|interrupt/read|write/API    do that to a thread blocked in that call
 * spawn                             start programs while every API is busy
 * </pre>
 */
public final class Habits {
    private static final List<String> APIS =
            List.of("socket", "timed-socket", "channel", "selector", "asynchronous");
    private static final int CHUNK = 50_000;
    private static final int CHILDREN = 40;
    private static final int DELAYED_ACK_MILLISECONDS = 250;

    private final byte[] data;

    private Habits(byte[] data) {
        this.data = data;
    }

    public static void main(String[] args) throws Exception {
        new Habits(Files.readAllBytes(Path.of(args[0]))).run(args[1]);
    }

    private void run(String name) throws Exception {
        String[] words = name.split("/");
        switch (words[0]) {
            case "echo" -> echo(words[1]);
            case "close", "interrupt" -> disturb(words[0], words[1], words[2]);
            case "spawn" -> spawnUnderLoad();
            default -> throw new IllegalArgumentException("unknown case: " + name);
        }
    }

    private static void report(String finding, Object observation) {
        System.out.println(finding + ": " + observation);
    }

    private void echo(String api) throws Exception {
        try (End.Pair pair = KernelTcp.openAndLeave(api)) {
            report("crc", roundTrip(pair));
        }
    }

    /** Sends the data and returns the CRC of its echo. */
    private long roundTrip(End.Pair pair) throws Exception {
        Background<Void> writer = new Background<>(() -> {
            for (int at = 0; at < data.length; at += CHUNK) {
                pair.near().writeFully(ByteBuffer.wrap(data, at, chunkAt(at)));
            }
            return null;
        });
        Background<Void> mirror = new Background<>(() -> {
            ByteBuffer chunk = ByteBuffer.allocate(CHUNK);
            for (int at = 0; at < data.length; at += CHUNK) {
                pair.far().readFully(chunk.clear().limit(chunkAt(at)));
                pair.far().writeFully(chunk.flip());
            }
            return null;
        });
        ByteBuffer chunk = ByteBuffer.allocate(CHUNK);
        CRC32 crc = new CRC32();

        for (int at = 0; at < data.length; at += CHUNK) {
            pair.near().readFully(chunk.clear().limit(chunkAt(at)));
            crc.update(chunk.flip());
        }
        writer.get();
        mirror.get();
        return crc.getValue();
    }

    private int chunkAt(int offset) {
        return Math.min(CHUNK, data.length - offset);
    }

    private void disturb(String action, String call, String api) throws Exception {
        try (End.Pair pair = KernelTcp.openAndLeave(api)) {
            ByteBuffer outgoing = ByteBuffer.wrap(data);
            Background<String> blocked = new Background<>(() -> outcomeOf(() -> {
                if (call.equals("read")) {
                    return pair.near().read(ByteBuffer.allocate(1));
                }
                pair.near().writeFully(outgoing);
                return "everything";
            }));

            while (call.equals("write") && unread(pair.far()) == 0) {
                Thread.sleep(10);
            }
            blocked.awaitBlocked();
            if (action.equals("close")) {
                pair.near().close();
            } else {
                blocked.thread.interrupt();
            }
            report("call", blocked.get());
            pair.near().close();
            drain(pair.far(), outgoing.position());
        }
    }

    private static int unread(End.Blocking end) throws IOException {
        return end.channel().socket().getInputStream().available();
    }

    private static String outcomeOf(Callable<?> call) {
        try {
            return "returned " + call.call();
        } catch (Exception failure) {
            return failure.getClass().getSimpleName();
        }
    }

    /** Reports what the peer of a disturbed end gets, given how much its writes accepted. */
    private void drain(End peer, int accepted) {
        ByteBuffer received = ByteBuffer.allocate(data.length);

        report("peer", outcomeOf(() -> {
            peer.readFully(received);
            return "everything";
        }));
        int count = received.position();
        report("intact", received.flip().equals(ByteBuffer.wrap(data, 0, count)));
        // A stream's write that throws does not say how far it got.
        report("complete", accepted == 0 || count == accepted);
    }

    private void spawnUnderLoad() throws Exception {
        List<End.Pair> pairs = new ArrayList<>();
        for (String api : APIS) {
            pairs.add(KernelTcp.openAndLeave(api));
        }
        Thread.sleep(DELAYED_ACK_MILLISECONDS);
        long segmentsBefore = KernelTcp.segmentsSent();
        Background<Integer> spawner = new Background<>(Habits::spawnChildren);
        List<Background<List<Long>>> loads = new ArrayList<>();
        List<Long> crcs = new ArrayList<>();

        for (End.Pair pair : pairs) {
            loads.add(new Background<>(() -> echoUntilDone(pair, spawner)));
        }
        for (Background<List<Long>> load : loads) {
            crcs.addAll(load.get());
        }
        report("segments", KernelTcp.segmentsSent() - segmentsBefore);
        report("children", spawner.get());
        report("crcs", crcs.stream().distinct().toList());
        report("moved", 2L * data.length * crcs.size());
        for (End.Pair pair : pairs) {
            pair.close();
        }
    }

    /** The last round trip starts after the last child has gone. */
    private List<Long> echoUntilDone(End.Pair pair, Background<?> spawner) throws Exception {
        List<Long> crcs = new ArrayList<>();
        boolean last;
        do {
            last = spawner.isDone();
            crcs.add(roundTrip(pair));
        } while (!last);
        return crcs;
    }

    /** Returns how many children printed what they were asked to, and nothing else. */
    private static int spawnChildren() throws Exception {
        int correct = 0;
        for (int i = 0; i < CHILDREN; i++) {
            Process child =
                    new ProcessBuilder("echo", "child " + i).redirectErrorStream(true).start();
            String output = new String(child.getInputStream().readAllBytes());
            if (child.waitFor() == 0 && output.equals("child " + i + "\n")) {
                correct++;
            }
        }
        return correct;
    }
}
