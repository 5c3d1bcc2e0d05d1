import io.netty.bootstrap.Bootstrap;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBuf;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.DefaultFileRegion;
import io.netty.channel.SimpleChannelInboundHandler;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.channel.socket.nio.NioSocketChannel;
import io.netty.handler.codec.FixedLengthFrameDecoder;
import java.io.File;
import java.util.Arrays;

/**
 * Netty's NIO transport as Spark uses it: small RPCs, or a header and then a block by sendfile.
 *
 * <pre>
 * NettyBench server ADDRESS PORT BLOCK_FILE
 * NettyBench rpc|blocks ADDRESS PORT BLOCK_BYTES WARM_UP_SECONDS SECONDS
 * </pre>
 */
public final class NettyBench {
    private static final int MESSAGE = 64;
    private static final int BLOCK_HEADER = 21;

    private enum Request { RPC, BLOCK, CPU_TIME }

    public static void main(String[] args) throws InterruptedException {
        String address = args[1];
        int port = Integer.parseInt(args[2]);
        NioEventLoopGroup loop = new NioEventLoopGroup(1);

        if (args[0].equals("server")) {
            new ServerBootstrap().group(loop).channel(NioServerSocketChannel.class)
                    .childHandler(new ChannelInitializer<Channel>() {
                        @Override
                        protected void initChannel(Channel channel) {
                            channel.pipeline().addLast(new FixedLengthFrameDecoder(MESSAGE),
                                    new Server(new File(args[3])));
                        }
                    }).bind(address, port).sync();
            return;
        }
        Client client = new Client(args[0].equals("rpc") ? Request.RPC : Request.BLOCK,
                Integer.parseInt(args[3]), Double.parseDouble(args[4]),
                Double.parseDouble(args[5]));
        new Bootstrap().group(loop).channel(NioSocketChannel.class).handler(client)
                .connect(address, port).sync().channel().closeFuture().sync();
        System.exit(client.phase == Client.Phase.DONE ? 0 : 1);
    }

    private static long cpuNanos() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    }

    private static ByteBuf message(ChannelHandlerContext context, long value, int size) {
        return context.alloc().ioBuffer(size).writeLong(value).writeZero(size - Long.BYTES);
    }

    private static final class Server extends SimpleChannelInboundHandler<ByteBuf> {
        private static final Request[] REQUESTS = Request.values();
        private final File block;
        private final long blockBytes;

        Server(File block) {
            this.block = block;
            this.blockBytes = block.length();
        }

        @Override
        protected void channelRead0(ChannelHandlerContext context, ByteBuf request) {
            switch (REQUESTS[(int) request.readLong()]) {
                case RPC -> context.write(message(context, 0, MESSAGE));
                case CPU_TIME -> context.write(message(context, cpuNanos(), MESSAGE));
                case BLOCK -> {
                    context.write(message(context, blockBytes, BLOCK_HEADER));
                    context.write(new DefaultFileRegion(block, 0, blockBytes));
                }
            }
            context.flush();
        }
    }

    /** Keeps one request in flight. The server's CPU time is asked for around the timed phase. */
    private static final class Client extends ChannelInboundHandlerAdapter {
        enum Phase { WARMING, OPENING, TIMING, CLOSING, DONE }

        volatile Phase phase = Phase.WARMING;
        private final Request kind;
        private final int replyBytes;
        private final long timedNanos;
        private final int[] latestTimes = new int[1 << 20];
        private long phaseEnd;
        private long sentAt;
        private long startedAt;
        private long elapsed;
        private long cpu;
        private long serverCpu;
        private int count;
        private int missing;

        Client(Request kind, int blockBytes, double warmUpSeconds, double seconds) {
            this.kind = kind;
            this.replyBytes = kind == Request.RPC ? MESSAGE : BLOCK_HEADER + blockBytes;
            this.timedNanos = (long) (seconds * 1e9);
            this.phaseEnd = (long) (warmUpSeconds * 1e9);
        }

        @Override
        public void channelActive(ChannelHandlerContext context) {
            phaseEnd += System.nanoTime();
            send(context, kind);
        }

        @Override
        public void channelRead(ChannelHandlerContext context, Object received) {
            ByteBuf bytes = (ByteBuf) received;
            boolean working = phase == Phase.WARMING || phase == Phase.TIMING;

            if (!working && missing == MESSAGE) {
                serverCpu = bytes.getLong(bytes.readerIndex());
            }
            missing -= bytes.readableBytes();
            bytes.release();
            if (missing > 0) {
                return;
            }
            long now = System.nanoTime();
            if (working) {
                latestTimes[count++ % latestTimes.length] = (int) (now - sentAt);
            }
            if (working && now < phaseEnd) {
                send(context, kind);
            } else {
                advance(context, now);
            }
        }

        private void advance(ChannelHandlerContext context, long now) {
            phase = Phase.values()[phase.ordinal() + 1];
            switch (phase) {
                case TIMING -> {
                    cpu = -serverCpu - cpuNanos();
                    count = 0;
                    startedAt = System.nanoTime();
                    phaseEnd = startedAt + timedNanos;
                    send(context, kind);
                }
                case DONE -> {
                    cpu += serverCpu + cpuNanos();
                    report();
                    context.close();
                }
                default -> {
                    elapsed = now - startedAt;
                    send(context, Request.CPU_TIME);
                }
            }
        }

        private void send(ChannelHandlerContext context, Request request) {
            missing = request == Request.CPU_TIME ? MESSAGE : replyBytes;
            sentAt = System.nanoTime();
            context.writeAndFlush(message(context, request.ordinal(), MESSAGE));
        }

        private void report() {
            int[] times = Arrays.copyOf(latestTimes, Math.min(count, latestTimes.length));

            Arrays.sort(times);
            System.out.println("operations " + count);
            System.out.println("seconds " + elapsed / 1e9);
            System.out.println("cpu_seconds " + cpu / 1e9);
            System.out.println("latency_us " + times[times.length / 2] / 1e3);
            System.out.println("p99_us " + times[(int) (times.length * 0.99)] / 1e3);
            System.out.println("payload_bytes " + (long) count * (MESSAGE + replyBytes));
        }
    }
}
