#!/usr/bin/env python3
"""Times `lockstep check` on a large CSV file against pandas.read_csv. Needs numpy and pandas.

Both are whole processes, with the file in the page cache. `check` also standardises and validates every value.
"""

import argparse
import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

FEATURES, BLOCK_ROWS = 28, 50_000
JOB = """
data: {train: {file: events.csv, target: label}}
model: [dense: {units: 1}]
loss: sigmoid_cross_entropy
optimizer: sgd
train: {batch: 256, epochs: 1}
"""


def write_table(path: Path, size: float) -> int:
    """Repeats one block of random rows up to `size` bytes, and returns the number of rows."""
    random = np.random.default_rng(0)
    text = io.BytesIO()
    rows = np.column_stack([random.normal(size=(BLOCK_ROWS, FEATURES)), random.integers(0, 2, BLOCK_ROWS)])
    np.savetxt(text, rows, fmt="%.7g", delimiter=",")
    blocks = max(1, round(size / text.tell()))
    with path.open("wb") as file:
        file.write("".join(f"x{i}," for i in range(FEATURES)).encode() + b"label\n")
        for _ in range(blocks):
            file.write(text.getvalue())
    return blocks * BLOCK_ROWS


def measure(command: list[str], folder: str) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak resident MB."""
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--gigabytes", type=float, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    commands = {
        "lockstep": [str(options.program.resolve()), "check", "job.yaml", "--device", "cpu"],
        "pandas": [sys.executable, "-c", "import pandas; pandas.read_csv('events.csv', dtype='float32')"],
    }
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "events.csv")
        rows = write_table(table, options.gigabytes * 1e9)
        Path(folder, "job.yaml").write_text(JOB)
        print(f"{table.stat().st_size / 1e6:.0f} MB, {rows} rows, {rows * (FEATURES + 1) * 4 / 1e6:.0f} MB as float32")
        rounds = [[measure(command, folder) for command in commands.values()] for _ in range(options.rounds)]
    for index, name in enumerate(commands):
        wall, cpu, memory = map(statistics.median, zip(*(results[index] for results in rounds), strict=True))
        print(f"{name:<10}{wall:6.2f} s  {cpu:6.2f} CPU s  {memory:6.0f} MB at most")


if __name__ == "__main__":
    main()
