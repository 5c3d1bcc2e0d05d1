import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.nio.channels.FileChannel;
import java.nio.channels.ServerSocketChannel;
import java.nio.file.Path;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.zip.CRC32;
import org.apache.hadoop.hdfs.DFSUtilClient;
import org.apache.hadoop.hdfs.net.Peer;
import org.apache.hadoop.net.NetUtils;
import org.apache.hadoop.net.SocketOutputStream;
import org.apache.hadoop.net.StandardSocketFactory;

/**
 * Block transfer in a DataNode's manner, through HDFS's own socket classes: a connection per block,
 * packets read by sendfile, and packets written while a second thread at each end handles the
 * acknowledgements. A packet is a length and that many bytes; an empty one ends the block.
 */
final class Blocks {
    private static final int READ_BLOCK = 'R';
    private static final int WRITE_BLOCK = 'W';
    private static final int PACKET_SIZE = 64 * 1024;
    private static final int TIMEOUT_MS = 60_000; // HDFS's default
    private static final long LAST_ACK = -1;

    private interface PacketListener {
        void received(long crcSoFar);
    }

    static void serve(ServerSocketChannel listener, Path block) throws IOException {
        for (;;) {
            Peer client = peerOf(listener.socket().accept());
            new Thread(() -> answer(client, block)).start();
        }
    }

    /** Returns the CRC of the server's block. */
    static long read(InetSocketAddress address) throws IOException {
        try (Peer server = connect(address, READ_BLOCK)) {
            return receivePackets(server, crc -> {});
        }
    }

    /** Returns the CRC that the server acknowledged last. */
    static long write(InetSocketAddress address, byte[] block) throws Exception {
        try (Peer server = connect(address, WRITE_BLOCK)) {
            Future<Long> acknowledged = inBackground(() -> receiveAcks(server));
            DataOutputStream out = outputOf(server);

            for (int at = 0; at < block.length; at += PACKET_SIZE) {
                int size = Math.min(PACKET_SIZE, block.length - at);
                out.writeInt(size);
                out.write(block, at, size);
            }
            out.writeInt(0);
            out.flush();
            return acknowledged.get();
        }
    }

    private static void answer(Peer client, Path block) {
        try (client) {
            if (client.getInputStream().read() == READ_BLOCK) {
                sendBlock(client, block);
            } else {
                receiveBlock(client);
            }
        } catch (Exception failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }

    private static void sendBlock(Peer client, Path block) throws IOException {
        SocketOutputStream socket = (SocketOutputStream) client.getOutputStream();
        DataOutputStream out = outputOf(client);

        try (FileChannel file = FileChannel.open(block)) {
            for (long at = 0, end = file.size(); at < end; at += PACKET_SIZE) {
                int size = (int) Math.min(PACKET_SIZE, end - at);
                out.writeInt(size);
                out.flush();
                socket.transferToFully(file, at, size);
            }
        }
        out.writeInt(0);
        out.flush();
    }

    private static void receiveBlock(Peer client) throws Exception {
        BlockingQueue<Long> acks = new LinkedBlockingQueue<>();
        Future<Void> responder = inBackground(() -> sendAcks(client, acks));

        receivePackets(client, acks::add);
        acks.add(LAST_ACK);
        responder.get();
    }

    private static long receivePackets(Peer peer, PacketListener listener) throws IOException {
        DataInputStream in = new DataInputStream(peer.getInputStream());
        byte[] packet = new byte[PACKET_SIZE];
        CRC32 crc = new CRC32();

        for (int size; (size = in.readInt()) > 0; ) {
            in.readFully(packet, 0, size);
            crc.update(packet, 0, size);
            listener.received(crc.getValue());
        }
        return crc.getValue();
    }

    private static Void sendAcks(Peer client, BlockingQueue<Long> acks) throws Exception {
        DataOutputStream out = outputOf(client);
        long ack;
        do {
            ack = acks.take();
            out.writeLong(ack);
            out.flush();
        } while (ack != LAST_ACK);
        return null;
    }

    private static long receiveAcks(Peer server) throws IOException {
        DataInputStream in = new DataInputStream(server.getInputStream());
        long latest = 0;
        for (long ack; (ack = in.readLong()) != LAST_ACK; ) {
            latest = ack;
        }
        return latest;
    }

    private static Peer connect(InetSocketAddress address, int operation) throws IOException {
        Socket socket = new StandardSocketFactory().createSocket();
        NetUtils.connect(socket, address, TIMEOUT_MS);
        Peer server = peerOf(socket);
        server.getOutputStream().write(operation);
        return server;
    }

    private static Peer peerOf(Socket socket) throws IOException {
        Peer peer = DFSUtilClient.peerFromSocket(socket);
        peer.setReadTimeout(TIMEOUT_MS);
        peer.setWriteTimeout(TIMEOUT_MS);
        return peer;
    }

    private static DataOutputStream outputOf(Peer peer) throws IOException {
        return new DataOutputStream(new BufferedOutputStream(peer.getOutputStream()));
    }

    private static <T> Future<T> inBackground(Callable<T> work) {
        FutureTask<T> task = new FutureTask<>(work);
        new Thread(task).start();
        return task;
    }
}
