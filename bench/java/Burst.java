import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Phaser;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Many connections at once, with a thread for each at both ends.
 *
 * <pre>
 * Burst server ADDRESS PORT
 * Burst client ADDRESS PORT CONNECTIONS
 * </pre>
 */
public final class Burst {
    private static final int MESSAGE = 16 * 1024;
    private static final int ECHOES = 40;
    private static final int TIMEOUT_MS = 20_000;

    private static final AtomicLong echoes = new AtomicLong();
    private static final AtomicLong worstNanos = new AtomicLong();

    private interface Work {
        void run() throws IOException;
    }

    private static Thread start(Work work) {
        Thread thread = new Thread(() -> {
            try {
                work.run();
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        });
        thread.start();
        return thread;
    }

    private static long cpuNanos() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    }

    private static void echo(Socket socket) throws IOException {
        try (socket) {
            socket.setTcpNoDelay(true);
            byte[] message = new byte[MESSAGE];
            while (socket.getInputStream().readNBytes(message, 0, MESSAGE) == MESSAGE) {
                socket.getOutputStream().write(message);
            }
        }
    }

    /** The first connection asks for the server's CPU time. */
    private static void serve(ServerSocket listener) throws IOException {
        Socket meter = listener.accept();
        start(() -> {
            while (meter.getInputStream().read() >= 0) {
                new DataOutputStream(meter.getOutputStream()).writeLong(cpuNanos());
            }
        });
        while (true) {
            Socket socket = listener.accept();
            start(() -> echo(socket));
        }
    }

    private static void call(InetAddress address, int port) throws IOException {
        try (Socket socket = new Socket(address, port)) {
            socket.setTcpNoDelay(true);
            socket.setSoTimeout(TIMEOUT_MS);
            DataInputStream in = new DataInputStream(socket.getInputStream());
            byte[] message = new byte[MESSAGE];
            for (int i = 0; i < ECHOES; i++) {
                long began = System.nanoTime();
                socket.getOutputStream().write(message);
                in.readFully(message);
                worstNanos.accumulateAndGet(System.nanoTime() - began, Math::max);
                echoes.incrementAndGet();
            }
        }
    }

    private static long cpuOfBoth(Socket meter) throws IOException {
        meter.getOutputStream().write(0);
        return new DataInputStream(meter.getInputStream()).readLong() + cpuNanos();
    }

    public static void main(String[] args) throws IOException, InterruptedException {
        InetAddress address = InetAddress.getByName(args[1]);
        int port = Integer.parseInt(args[2]);
        if (args[0].equals("server")) {
            serve(new ServerSocket(port, 4096, address));
        }
        int connections = Integer.parseInt(args[3]);
        Socket meter = new Socket(address, port);
        Phaser together = new Phaser(connections + 1);
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < connections; i++) {
            threads.add(start(() -> {
                together.arriveAndAwaitAdvance();
                call(address, port);
            }));
        }
        long cpu = cpuOfBoth(meter);
        long began = System.nanoTime();
        together.arrive();
        for (Thread thread : threads) {
            thread.join();
        }
        System.out.println("seconds " + (System.nanoTime() - began) / 1e9);
        System.out.println("cpu_seconds " + (cpuOfBoth(meter) - cpu) / 1e9);
        System.out.println("operations " + echoes);
        System.out.println("payload_bytes " + 2 * MESSAGE * echoes.get());
        System.out.println("worst_us " + worstNanos.get() / 1e3);
        System.exit(echoes.get() == (long) connections * ECHOES ? 0 : 1);
    }
}
