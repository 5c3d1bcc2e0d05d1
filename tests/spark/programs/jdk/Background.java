import java.lang.management.ManagementFactory;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;

/** Work on a thread of its own, which never keeps a failed program alive. */
final class Background<T> extends FutureTask<T> {
    private static final int STILL_MS = 200;

    final Thread thread = new Thread(this);

    Background(Callable<T> work) {
        super(work);
        thread.setDaemon(true);
        thread.start();
    }

    /** Returns once the thread has sat in one native call for a while, using no CPU. */
    void awaitBlocked() throws Exception {
        long before;
        do {
            before = cpuTime();
            Thread.sleep(STILL_MS);
            if (isDone()) {
                throw new IllegalStateException("the call did not block: " + get());
            }
        } while (cpuTime() != before || !thread.getStackTrace()[0].isNativeMethod());
    }

    private long cpuTime() {
        return ManagementFactory.getThreadMXBean().getThreadCpuTime(thread.getId());
    }
}
