#!/usr/bin/env python3
"""Time the planning of deep models for the CPU and for an H100, which need not be there, and print a table.

Times are processor seconds. Exits with 1 if a layer costs over twice as much in the deeper model.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

NORMED = "conv2d: {channels: 8, kernel: 3, padding: 1, bias: false}, batch_norm"
ATTENTION = "residual: {body: [layer_norm, attention: {heads: 2}]}"
PERCEPTRON = "residual: {body: [layer_norm, dense: {units: 32}, gelu, dense: {units: 16}, dropout: {rate: 0.1}]}"

# The shape of an example, a block, and what leads from the last block to the head.
MODELS = {
    "dense": ("16", "dense: {units: 16}, tanh, dense: {units: 16}, relu", ""),
    "resnet": ("8, 16, 16", f"residual: {{body: [{NORMED}, relu, {NORMED}]}}, relu", "global_avg_pool,"),
    "transformer": ("64, 16", f"{ATTENTION}, {PERCEPTRON}", "sequence_mean,"),
}


def job_text(model: str, blocks: int, recompute: bool) -> str:
    example, block, end = MODELS[model]
    return f"""
data:
  train: {{input: {{random: normal, shape: [32, {example}]}}, target: {{random: integers, below: 2, shape: [32]}}}}
model: [repeat: {{times: {blocks}, body: [{block}]}}, {end} dense: {{units: 2}}]
loss: softmax_cross_entropy
optimizer: adam
train: {{batch: 32, steps: 2, recompute: {str(recompute).lower()}}}
"""


def seconds_for(command: list, job: str) -> float:
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        file.write(job)
        file.flush()
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([*command, file.name], stdout=subprocess.DEVNULL, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--build", type=Path, default=Path(__file__).parent.parent / "build")
    parser.add_argument("--blocks", type=int, nargs=2, default=[250, 1000])
    args = parser.parse_args()
    few, many = args.blocks
    commands = {"CPU": [args.build / "lockstep", "check", "--device", "cpu"], "H100": [args.build / "tests/print_plan"]}
    print(f"| model | for | recompute | {few} blocks, s | {many} blocks, s | growth per block |\n" + "| --- " * 6 + "|")
    worst = 0.0
    for model in args.models:
        for device, command in commands.items():
            for recompute in (False, True):
                start, short, long = (seconds_for(command, job_text(model, n, recompute)) for n in (1, few, many))
                growth = (long - start) / many / (max(short - start, 0.01) / few)
                worst = max(worst, growth)
                print(f"| {model} | {device} | {recompute} | {short:.2f} | {long:.2f} | {growth:.2f} |", flush=True)
    return int(worst > 2)


if __name__ == "__main__":
    sys.exit(main())
