import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.zip.CRC32;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.ipc.RPC;

/** Hadoop's own RPC client and server, with a protocol that inverts every bit it is given. */
public final class Rpc {
    private static final int[] CALL_SIZES = {1, 100, 4096, 70_000, 300_000};

    public interface Inverter {
        long versionID = 1;

        BytesWritable invert(BytesWritable message) throws IOException;
    }

    public static final class BitInverter implements Inverter {
        @Override
        public BytesWritable invert(BytesWritable message) {
            byte[] bytes = message.getBytes();
            for (int i = 0; i < message.getLength(); i++) {
                bytes[i] ^= (byte) 0xff;
            }
            return message;
        }
    }

    /** Starts a server and returns its port. */
    static int serve(String address) throws IOException {
        RPC.Server server = new RPC.Builder(new Configuration(false))
                .setProtocol(Inverter.class)
                .setInstance(new BitInverter())
                .setBindAddress(address)
                .setPort(0)
                .setNumHandlers(4)
                .build();
        server.start();
        return server.getPort();
    }

    /** Callers that share one connection, as the threads of any Hadoop client do. */
    static List<Callable<Long>> callers(InetSocketAddress server, byte[] data, int count)
            throws IOException {
        Inverter proxy =
                RPC.getProxy(Inverter.class, Inverter.versionID, server, new Configuration(false));
        int share = data.length / count;
        List<Callable<Long>> callers = new ArrayList<>();

        for (int i = 0; i < count; i++) {
            int start = i * share;
            callers.add(() -> crcOfReplies(proxy, data, start, start + share));
        }
        return callers;
    }

    private static long crcOfReplies(Inverter proxy, byte[] data, int start, int end)
            throws IOException {
        CRC32 crc = new CRC32();
        for (int at = start, call = 0; at < end; call++) {
            int next = Math.min(end, at + CALL_SIZES[call % CALL_SIZES.length]);
            BytesWritable request = new BytesWritable(Arrays.copyOfRange(data, at, next));
            BytesWritable reply = proxy.invert(request);
            crc.update(reply.getBytes(), 0, reply.getLength());
            at = next;
        }
        return crc.getValue();
    }
}
