"""A Spark driver that runs jobs on request, so that several tests share its executors.

    spark-submit driver.py MAILBOX EXECUTORS

It answers MAILBOX/request-N with MAILBOX/reply-N, for N from 0, until a request is null.
"""

import itertools
import json
import sys
import time
import zlib
from pathlib import Path

from pyspark import SparkContext

PARTITIONS = 12


def terasort(context, folder, record_size, kill=False):
    """Runs in the JVMs alone. Returns [count, CRC] for each sorted partition."""
    job = context._jvm.TeraSort
    records = context._jsc.binaryRecords(folder, record_size)
    summaries = job.run(records, PARTITIONS, PARTITIONS // 2 if kill else job.NOBODY)
    return [[int(number) for number in summary.split()] for summary in summaries]


def group_in_python(context, folder, record_size):
    """Runs in Python workers. Returns [last byte, CRC of the sorted records that end in it]."""
    return sorted(
        context.binaryRecords(folder, record_size)
        .keyBy(lambda record: record[-1])
        .groupByKey(PARTITIONS)
        .mapValues(lambda records: zlib.crc32(b"".join(sorted(records))))
        .collect()
    )


JOBS = {job.__name__: job for job in (terasort, group_in_python)}


def run(context, job, **arguments):
    scala = context._jsc.sc()
    tally = context._jvm.Tally()
    scala.addSparkListener(tally)
    answer = JOBS[job](context, **arguments)
    scala.listenerBus().waitUntilEmpty()
    scala.removeSparkListener(tally)
    return {
        "answer": answer,
        "fetched_bytes": tally.fetchedBytes(),
        "largest_fetch": tally.largestFetch(),
        "fetchers": tally.fetchers(),
        "failures": list(tally.failures()),
        "lost_executors": tally.lostExecutors(),
    }


def wait_until(condition):
    while not condition():
        time.sleep(0.1)


def main(mailbox, executors):
    with SparkContext() as context:
        for number in itertools.count():
            letter = mailbox / f"request-{number}"
            wait_until(letter.exists)
            request = json.loads(letter.read_text())
            if request is None:
                return
            # The driver is in this list too.
            wait_until(lambda: context._jsc.sc().getExecutorMemoryStatus().size() > executors)
            draft = mailbox / "reply"
            draft.write_text(json.dumps(run(context, **request)))
            draft.rename(mailbox / f"reply-{number}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
