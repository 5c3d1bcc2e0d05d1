"""Usage: busy_locks.py ADDRESS, under busy_locks.c.

A reader that hands back tells its sender of each read. The sender takes no frame meanwhile.
"""

import os
import random
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from accelerated import fast_pair

reader, sender = fast_pair(sys.argv[1])
busy = Path(os.environ["BUSY_LOCKS"])
data = random.randbytes(4000)
sender.sendall(data)
got = reader.recv(1)
reader.set_inheritable(True)
del os.environ["LD_PRELOAD"]

busy.touch()
with ThreadPoolExecutor() as threads:
    child = threads.submit(os.system, "true")
    for _ in range(500):
        got += reader.recv(1)
        time.sleep(0.0005)
    busy.unlink()
    assert child.result() == 0

sender.sendall(data)
sender.shutdown(socket.SHUT_WR)
while more := reader.recv(10_000):
    got += more
assert got == 2 * data
