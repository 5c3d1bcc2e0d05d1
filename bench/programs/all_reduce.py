"""Two processes that all-reduce 16 MiB through PyTorch's gloo, 200 times."""

import os

import torch  # type: ignore[import]
from torch import distributed

rank = int(os.fork() == 0)
distributed.init_process_group("gloo", "tcp://127.0.0.1:29500", world_size=2, rank=rank)
tensor = torch.full((1 << 22,), float(rank))
for _ in range(200):
    distributed.all_reduce(tensor, distributed.ReduceOp.MAX)
assert tensor.min() == 1
distributed.destroy_process_group()
if rank == 0:
    assert os.wait()[1] == 0
