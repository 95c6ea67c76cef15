#!/usr/bin/env python3
"""Time Lockstep beside PyTorch's CPU build, each on one core, in float32, and print a table.

Times are processor seconds, which other work on the machine disturbs less than it does the clock.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch

HERE = Path(__file__).parent
sys.path.append(str(HERE / "peers"))
from torch_step import build  # noqa: E402


def torch_milliseconds(workload: str) -> float:
    net, output, loss_of = build(workload)
    optimizer = torch.optim.AdamW(net.parameters(), lr=1e-4, fused=True)
    times = []
    for _ in range(8):
        start = time.process_time()
        optimizer.zero_grad()
        loss_of(output()).backward()
        optimizer.step()
        times.append(time.process_time() - start)
    return 1e3 * statistics.median(times[2:])


def lockstep_milliseconds(program: Path, workload: str) -> float:
    """The step's time on the clock, times the share of the clock that the process had."""
    command = [str(program), "bench", str(HERE / "jobs" / f"{workload}.yaml"), "--device", "cpu", "--json"]
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    step_ms = float(json.loads(subprocess.check_output(command))["step_ms"])
    after, elapsed = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter() - start
    return step_ms * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) / elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["mlp-events", "lenet", "lstm-narrow"])
    parser.add_argument("--program", type=Path, default=HERE.parent / "build" / "lockstep")
    args = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    print("| workload | Lockstep, ms | PyTorch, ms | ratio |\n| --- | --- | --- | --- |")
    for workload in args.workloads:
        ours, theirs = lockstep_milliseconds(args.program, workload), torch_milliseconds(workload)
        print(f"| {workload} | {ours:.3g} | {theirs:.3g} | **{theirs / ours:.2f}** |", flush=True)


if __name__ == "__main__":
    main()
