import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.util.Random;

/**
 * An echo server, and a client that checks every byte that comes back. Both use a selector.
 *
 * <pre>
 * NioEcho server PORT
 * NioEcho client ADDRESS PORT CONNECTIONS BYTES_EACH
 * </pre>
 */
public final class NioEcho {
    private static final int CHUNK = 64 * 1024;

    /** The stream repeats with a prime period, so a gap or a repeat of whole buffers shows. */
    private static final int PERIOD = 1_000_003;

    public static void main(String[] args) throws IOException {
        if (args.length == 2 && args[0].equals("server")) {
            serve(Integer.parseInt(args[1]));
        } else if (args.length == 5 && args[0].equals("client")) {
            drive(new InetSocketAddress(args[1], Integer.parseInt(args[2])),
                  Integer.parseInt(args[3]), Long.parseLong(args[4]));
        } else {
            System.err.println("usage: server PORT | client ADDRESS PORT CONNECTIONS BYTES_EACH");
            System.exit(2);
        }
    }

    private static void serve(int port) throws IOException {
        Selector selector = Selector.open();
        ServerSocketChannel listener = ServerSocketChannel.open().bind(new InetSocketAddress(port));
        listener.configureBlocking(false).register(selector, SelectionKey.OP_ACCEPT);
        while (true) {
            selector.select();
            for (SelectionKey key : selector.selectedKeys()) {
                if (key.isAcceptable()) {
                    listener.accept().configureBlocking(false)
                        .register(selector, SelectionKey.OP_READ, ByteBuffer.allocateDirect(CHUNK));
                } else {
                    echo(key);
                }
            }
            selector.selectedKeys().clear();
        }
    }

    private static void echo(SelectionKey key) throws IOException {
        SocketChannel channel = (SocketChannel) key.channel();
        ByteBuffer buffer = (ByteBuffer) key.attachment();
        if (key.isReadable() && channel.read(buffer) < 0) {
            channel.close();
            return;
        }
        channel.write(buffer.flip());
        key.interestOps(buffer.hasRemaining() ? SelectionKey.OP_WRITE : SelectionKey.OP_READ);
        buffer.compact();
    }

    private static void drive(InetSocketAddress server, int connections, long length)
        throws IOException {
        Selector selector = Selector.open();
        for (int seed = 0; seed < connections; seed++) {
            SocketChannel channel = SocketChannel.open();
            channel.configureBlocking(false);
            int first = channel.connect(server) ? SelectionKey.OP_WRITE : SelectionKey.OP_CONNECT;
            channel.register(selector, first, new Exchange(seed, length));
        }
        long verified = 0;
        for (int open = connections; open > 0;) {
            selector.select();
            for (SelectionKey key : selector.selectedKeys()) {
                Exchange exchange = (Exchange) key.attachment();
                if (!exchange.advance(key)) {
                    key.channel().close();
                    verified += exchange.received;
                    open--;
                }
            }
            selector.selectedKeys().clear();
        }
        System.out.println("verified " + verified);
    }

    /** One connection's bytes. It half-closes after the last echo, and expects the end in reply. */
    private static final class Exchange {
        private final ByteBuffer pattern = ByteBuffer.allocateDirect(PERIOD);
        private final ByteBuffer incoming = ByteBuffer.allocateDirect(CHUNK);
        private final long length;
        private long sent;
        private long received;

        Exchange(int seed, long length) {
            byte[] bytes = new byte[PERIOD];
            new Random(seed).nextBytes(bytes);
            pattern.put(bytes);
            this.length = length;
        }

        /** Returns false at the end of the stream. */
        boolean advance(SelectionKey key) throws IOException {
            SocketChannel channel = (SocketChannel) key.channel();
            if (!channel.finishConnect()) {
                return true;
            }
            if (key.isWritable()) {
                sent += channel.write(expected(sent, (int) Math.min(CHUNK, length - sent)));
            }
            key.interestOps(SelectionKey.OP_READ | (sent < length ? SelectionKey.OP_WRITE : 0));
            return !key.isReadable() || receive(channel);
        }

        private boolean receive(SocketChannel channel) throws IOException {
            ByteBuffer expected = expected(received, CHUNK);
            int count = channel.read(incoming.clear().limit(expected.remaining()));
            if (count < 0) {
                return false;
            }
            if (!incoming.flip().equals(expected.limit(count))) {
                throw new IOException("wrong bytes after offset " + received);
            }
            received += count;
            if (received == length) {
                channel.shutdownOutput();
            }
            return true;
        }

        private ByteBuffer expected(long offset, int most) {
            int start = (int) (offset % PERIOD);
            return pattern.slice(start, Math.min(most, PERIOD - start));
        }
    }
}
