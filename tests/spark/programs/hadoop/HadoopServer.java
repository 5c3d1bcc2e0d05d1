import java.net.InetSocketAddress;
import java.nio.channels.ServerSocketChannel;
import java.nio.file.Path;

/**
 * {@code HadoopServer ADDRESS BLOCK_FILE}: serves RPC and blocks until it is killed, on free ports
 * that it prints.
 */
public final class HadoopServer {
    public static void main(String[] args) throws Exception {
        int rpcPort = Rpc.serve(args[0]);
        ServerSocketChannel listener =
                ServerSocketChannel.open().bind(new InetSocketAddress(args[0], 0));
        int blockPort = listener.socket().getLocalPort();

        System.out.println("listening rpc=" + rpcPort + " blocks=" + blockPort);
        Blocks.serve(listener, Path.of(args[1]));
    }
}
