"""What each process has exchanged on TCP with each service that it dialled, by Shunt's counters."""

import ipaddress
import struct
from collections import Counter
from pathlib import Path

# As counters_format.h lays them out. The record's fields are the bytes sent and received on TCP,
# the remote address and port, `open` and `flags`.
_HEADER = struct.Struct("=12x4I")
_RECORD = struct.Struct("=Q24xQ24x34x16s2sB2xB")
_ACCEPTED, _PAIR = 1, 2


def tcp_bytes_by_flow(folder: Path) -> Counter[str]:
    flows: Counter[str] = Counter()
    for file in folder.glob("*.counters"):
        data = file.read_bytes()
        if not any(data[:8]):  # still being made
            continue
        header_size, record_size, slots, pid = _HEADER.unpack_from(data)
        for offset in range(header_size, len(data) - record_size + 1, record_size)[:slots]:
            sent, received, address, port, is_open, flags = _RECORD.unpack_from(data, offset)
            if (is_open or flags & _PAIR) and not flags & _ACCEPTED:
                host = ipaddress.IPv6Address(address)
                service = f"{host.ipv4_mapped or host} port {int.from_bytes(port, 'big')}"
                flows[f"process {pid} to {service}"] += sent + received
    return flows
