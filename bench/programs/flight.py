"""An Arrow Flight server, and a client in another process that fetches 8 GiB from it."""

import subprocess
import sys
from typing import Any

import pyarrow  # type: ignore[import]
from pyarrow import flight

ROWS, BATCHES, FETCHES = 1 << 17, 64, 128


class Server(flight.FlightServerBase):  # type: ignore[misc]
    def do_get(self, context: Any, ticket: Any) -> Any:
        return flight.RecordBatchStream(TABLE)


if len(sys.argv) > 1:
    client = flight.connect(f"grpc://127.0.0.1:{sys.argv[1]}")
    for _ in range(FETCHES):
        rows = sum(chunk.data.num_rows for chunk in client.do_get(flight.Ticket(b"")))
        assert rows == ROWS * BATCHES
else:
    TABLE = pyarrow.Table.from_batches([pyarrow.record_batch([pyarrow.array(range(ROWS))], ["n"])] *
                                       BATCHES)
    with Server("grpc://127.0.0.1:0") as server:
        subprocess.run([sys.executable, __file__, str(server.port)], check=True)
