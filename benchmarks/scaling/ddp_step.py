"""One rank of mlp-deep.yaml under PyTorch's DistributedDataParallel on gloo. Rank 0 prints its step times as JSON.

RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT come from the environment.
"""

import gc
import json
import statistics
import sys
import time

import torch
import torch.distributed as dist
from torch import nn

BATCH = int(sys.argv[1])
INPUTS, WIDTH, DEPTH, CLASSES = 64, 512, 8, 10
BUCKETS_MB = [25, 1]  # the default, and one layer


def median_step_ms(bucket_mb: int) -> float:
    hidden = [layer for i in range(DEPTH) for layer in (nn.Linear(WIDTH if i else INPUTS, WIDTH), nn.ReLU())]
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*hidden, nn.Linear(WIDTH, CLASSES)),
                                                bucket_cap_mb=bucket_mb, gradient_as_bucket_view=True)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    share = BATCH // dist.get_world_size()
    inputs, targets = torch.randn(share, INPUTS), torch.randint(CLASSES, (share,))
    times = []
    for _ in range(18):
        start = time.perf_counter()
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), targets).backward()
        optimizer.step()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[3:])


def main() -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    results = {size: median_step_ms(size) for size in BUCKETS_MB}
    if dist.get_rank() == 0:
        print(json.dumps(results))
    gc.collect()  # the models hold gloo's threads, which must end with the group
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
