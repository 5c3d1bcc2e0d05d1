"""Holds each connection of a host in mid-stream until Shunt has said why it is on TCP.

    verdict_gate.py SHUNT STATS_DIR ENDS

A search takes its time, and a connection that is over sooner can only say `searching`. ENDS is how
many of each connection's ends run under Shunt. It prints a line once the gate is shut.
"""

import contextlib
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

QUALIFYING_BYTES = 256 << 10

# The kernel sends a packet that was dropped on its way out again, and no counter has seen it. Small
# packets pass, since a lost acknowledgement would make the other host repeat its bytes.
GATE = f"""
table inet verdict_gate {{
    set passing {{ type inet_service . inet_service; }}
    chain sent {{
        type filter hook output priority 0;
        tcp sport . tcp dport @passing accept
        meta l4proto tcp meta length > 200 ct bytes > {4 * QUALIFYING_BYTES} drop
    }}
}}
"""


def nft(script):
    subprocess.run(["nft", "-f", "-"], input=script, text=True, check=True)


def has_verdict(end):
    """It stays `short` after it has qualified if searches for its service have been given up."""
    carried = end["sent"]["tcp"] + end["received"]["tcp"]
    return carried >= QUALIFYING_BYTES and end["reason"] != "searching"


def ports_of(pid, fd):
    """The kernel is asked, since the counters have no addresses until a search begins."""
    with contextlib.suppress(OSError):
        name = os.readlink(f"/proc/{pid}/fd/{fd}")
        for table in ("tcp", "tcp6"):
            for row in map(str.split, Path(f"/proc/{pid}/net/{table}").read_text().splitlines()):
                if name == f"socket:[{row[9]}]":
                    return tuple(sorted(int(address[-4:], 16) for address in row[1:3]))
    return None


def main(shunt, folder, ends):
    nft(GATE)
    print("shut", flush=True)
    watch = subprocess.Popen([shunt, "stat", "--json", "--watch", "--interval", "0.02", "--dir",
                              folder], stdout=subprocess.PIPE)
    passing = set()
    for line in watch.stdout:
        verdicts = Counter(ports_of(process["pid"], end["fd"])
                           for process in json.loads(line)["processes"]
                           for end in process["connections"] if has_verdict(end))
        new = {ports for ports, count in verdicts.items() if ports and count == int(ends)} - passing
        if new:
            both_ways = ", ".join(f"{a} . {b}, {b} . {a}" for a, b in new)
            nft(f"add element inet verdict_gate passing {{ {both_ways} }}")
            passing |= new


if __name__ == "__main__":
    main(*sys.argv[1:])
