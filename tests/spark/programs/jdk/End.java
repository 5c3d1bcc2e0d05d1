import java.io.Closeable;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.net.SocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.AsynchronousSocketChannel;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;

/** One end of a connection, behind any of the JDK's socket APIs. Reads and writes block. */
interface End extends Closeable {
    /** Returns how many bytes were read, or -1 at the end of the stream. */
    int read(ByteBuffer into) throws Exception;

    /** Writes at least one byte. */
    void write(ByteBuffer from) throws Exception;

    default void readFully(ByteBuffer into) throws Exception {
        while (into.hasRemaining()) {
            if (read(into) < 0) {
                throw new EOFException();
            }
        }
    }

    default void writeFully(ByteBuffer from) throws Exception {
        while (from.hasRemaining()) {
            write(from);
        }
    }

    /** An end that uses the API under test, and its peer, which is always a blocking channel. */
    record Pair(End near, Blocking far) implements Closeable {
        static Pair open(String api) throws Exception {
            try (ServerSocketChannel listener = ServerSocketChannel.open()) {
                listener.bind(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));
                End near = connect(api, listener.getLocalAddress());
                return new Pair(near, new Blocking(listener.accept()));
            }
        }

        @Override
        public void close() throws IOException {
            near.close();
            far.close();
        }
    }

    private static End connect(String api, SocketAddress address) throws Exception {
        return switch (api) {
            case "socket" -> Streams.connect(address, 0);
            case "timed-socket" -> Streams.connect(address, 60_000);
            case "channel" -> new Blocking(SocketChannel.open(address));
            case "selector" -> Selecting.connect(address);
            case "asynchronous" -> Asynchronous.connect(address);
            default -> throw new IllegalArgumentException("unknown API: " + api);
        };
    }

    /** With a timeout, the JDK makes the live socket non-blocking and waits in poll. */
    record Streams(Socket socket) implements End {
        static End connect(SocketAddress address, int timeoutMs) throws IOException {
            Socket socket = new Socket();
            socket.connect(address, timeoutMs);
            socket.setSoTimeout(timeoutMs);
            return new Streams(socket);
        }

        @Override
        public int read(ByteBuffer into) throws IOException {
            InputStream in = socket.getInputStream();
            int count = in.read(into.array(), into.position(), into.remaining());
            into.position(into.position() + Math.max(count, 0));
            return count;
        }

        @Override
        public void write(ByteBuffer from) throws IOException {
            socket.getOutputStream().write(from.array(), from.position(), from.remaining());
            from.position(from.limit());
        }

        @Override
        public void close() throws IOException {
            socket.close();
        }
    }

    record Blocking(SocketChannel channel) implements End {
        @Override
        public int read(ByteBuffer into) throws IOException {
            return channel.read(into);
        }

        @Override
        public void write(ByteBuffer from) throws IOException {
            channel.write(from);
        }

        @Override
        public void close() throws IOException {
            channel.close();
        }
    }

    /** The socket is in two selectors, so that one thread can read while another writes. */
    record Selecting(SocketChannel channel, Selector readable, Selector writable) implements End {
        static End connect(SocketAddress address) throws IOException {
            Selecting end = new Selecting(SocketChannel.open(), Selector.open(), Selector.open());
            end.channel.configureBlocking(false);
            SelectionKey key = end.channel.register(end.writable, SelectionKey.OP_CONNECT);
            end.channel.connect(address);
            while (!end.channel.finishConnect()) {
                end.writable.select(ready -> {});
            }
            key.interestOps(SelectionKey.OP_WRITE);
            end.channel.register(end.readable, SelectionKey.OP_READ);
            return end;
        }

        @Override
        public int read(ByteBuffer into) throws Exception {
            int count;
            while ((count = channel.read(into)) == 0) {
                await(readable);
            }
            return count;
        }

        @Override
        public void write(ByteBuffer from) throws Exception {
            while (channel.write(from) == 0) {
                await(writable);
            }
        }

        private static void await(Selector selector) throws Exception {
            selector.select(ready -> {});
            if (Thread.interrupted()) {
                throw new InterruptedException();
            }
        }

        /** The JDK closes the descriptor once no selector holds it. */
        @Override
        public void close() throws IOException {
            channel.close();
            readable.close();
            writable.close();
        }
    }

    /** The JDK serves these from a thread pool, with one-shot epoll. */
    record Asynchronous(AsynchronousSocketChannel channel) implements End {
        static End connect(SocketAddress address) throws Exception {
            AsynchronousSocketChannel channel = AsynchronousSocketChannel.open();
            await(channel.connect(address));
            return new Asynchronous(channel);
        }

        @Override
        public int read(ByteBuffer into) throws Exception {
            return await(channel.read(into));
        }

        @Override
        public void write(ByteBuffer from) throws Exception {
            await(channel.write(from));
        }

        private static <T> T await(Future<T> result) throws Exception {
            try {
                return result.get();
            } catch (ExecutionException failure) {
                throw (Exception) failure.getCause();
            }
        }

        @Override
        public void close() throws IOException {
            channel.close();
        }
    }
}
