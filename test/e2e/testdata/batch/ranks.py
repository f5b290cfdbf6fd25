import os

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
total = torch.tensor(dist.get_rank())
dist.all_reduce(total)
print(f"rank {dist.get_rank()} of {dist.get_world_size()}, locally {os.environ['LOCAL_RANK']}: the sum is {total}")
dist.destroy_process_group()
