import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerExecutorRemoved;
import org.apache.spark.scheduler.SparkListenerTaskEnd;

/** Spark's own account of a job. Its retries would otherwise hide a broken connection. */
public final class Tally extends SparkListener {
    private final Set<String> fetchers = new HashSet<>();
    private final List<String> failures = new ArrayList<>();
    private final Set<String> lostExecutors = new HashSet<>(); // YARN may report a loss twice
    private long fetchedBytes;
    private long largestFetch;

    @Override
    public synchronized void onTaskEnd(SparkListenerTaskEnd task) {
        if (!task.taskInfo().successful()) {
            failures.add(task.reason().toString());
            return;
        }
        long bytes = task.taskMetrics().shuffleReadMetrics().remoteBytesRead();
        if (bytes > 0) {
            fetchedBytes += bytes;
            largestFetch = Math.max(largestFetch, bytes);
            fetchers.add(task.taskInfo().executorId());
        }
    }

    @Override
    public synchronized void onExecutorRemoved(SparkListenerExecutorRemoved executor) {
        lostExecutors.add(executor.executorId());
    }

    /** Shuffle bytes that tasks fetched from other processes. */
    public synchronized long fetchedBytes() {
        return fetchedBytes;
    }

    /** The most of them that one task fetched. */
    public synchronized long largestFetch() {
        return largestFetch;
    }

    /** How many executors fetched them. */
    public synchronized int fetchers() {
        return fetchers.size();
    }

    public synchronized List<String> failures() {
        return new ArrayList<>(failures);
    }

    public synchronized int lostExecutors() {
        return lostExecutors.size();
    }
}
