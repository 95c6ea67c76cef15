#!/usr/bin/env python3
"""Time Lockstep beside its peers on one GPU, and write the table in docs/performance.md.

    benchmarks/run.py                  the named workloads
    benchmarks/run.py examples         the tagger, the U-Net, the vision transformer and the forecast
    benchmarks/run.py sweep shapes     the recurrent sweep, and that of dense and convolutional networks
    benchmarks/run.py prediction       the forward pass alone
    benchmarks/run.py --only 'ptb-*'   some rows, printed only

Needs PyTorch, torchvision, JAX and optax with CUDA, and PyYAML.
Everything compiles side by side first; then each is timed alone.
"""

import argparse
import fnmatch
import itertools
import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from workloads import HERE, TABLES, Row

Figures = dict[str, Any]
WORKLOADS_PER_PROCESS = 4
PEER_ENVIRONMENT = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TORCHINDUCTOR_COMPILE_THREADS": "2"}


class Peer:
    """A process that prepares its workloads at once, and times them when told."""

    def __init__(self, command: tuple[str, ...], workloads: list[str]) -> None:
        self.process = subprocess.Popen([sys.executable, str(HERE / "peers" / command[0]), *command[1:], *workloads],
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                                        env=os.environ | PEER_ENVIRONMENT)

    def lines_until(self, last: str) -> list[str]:
        assert self.process.stdout is not None
        return list(itertools.takewhile(lambda line: line != last + "\n", self.process.stdout))

    def measure(self) -> list[Figures]:
        """Returns as soon as the GPU is free, without waiting for the process to end."""
        assert self.process.stdin is not None
        self.process.stdin.close()
        lines = self.lines_until("done")
        print(*lines, sep="", end="", file=sys.stderr)
        return [json.loads(line) for line in lines if line.startswith("{")]


def start_peers(rows: list[Row]) -> list[Peer]:
    by_command = defaultdict(list)
    for row in rows:
        for words in row.peers:
            by_command[tuple(words[:-1])].append(words[-1])
    peers = []
    for command, workloads in by_command.items():
        # Compiling a second workload would unload the first one's kernels.
        count = math.ceil(len(workloads) / WORKLOADS_PER_PROCESS) if "graph" in command else len(workloads)
        peers += [Peer(command, workloads[first::count]) for first in range(count)]
    return peers


def measure(rows: list[Row], peers: list[Peer], program: Path) -> list[tuple[Row, Figures, list[Figures]]]:
    with tempfile.TemporaryDirectory() as folder:

        def lockstep(index: int, *words: str) -> str:
            job = Path(folder) / f"{index}.yaml"
            job.write_text(rows[index].job)
            return subprocess.check_output([str(program), *words, str(job), "--device", "cuda"], text=True)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda index: lockstep(index, "check"), range(len(rows))))  # fills the kernel cache
        for peer in peers:
            peer.lines_until("ready")
        theirs = [figures for peer in peers for figures in peer.measure()]
        ours = []
        for index, row in enumerate(rows):
            ours.append(json.loads(lockstep(index, "bench", "--json", *row.options)))
            print(row.name, *row.options, json.dumps(ours[-1]), file=sys.stderr)
    return [(row, own, [figures for figures in theirs if figures["workload"] in {peer[-1] for peer in row.peers}])
            for row, own in zip(rows, ours, strict=True)]


def table(results: list[tuple[Row, Figures, list[Figures]]], heading: str) -> str:
    columns = f"{heading} | Lockstep, ms | peer, ms | fastest peer | ratio | target | Lockstep, MiB | PyTorch, MiB"
    lines, ratios = [f"| {columns} |", "|" + " --- |" * (columns.count("|") + 1)], []
    for row, own, peers in results:
        if not peers:
            continue
        best = min(peers, key=lambda figures: figures["step_ms"])
        torch_modes = [figures for figures in peers if figures["peak_bytes"]]
        memory = min(torch_modes, key=lambda figures: figures["step_ms"])["peak_bytes"] if torch_modes else None
        ratios.append(best["step_ms"] / own["step_ms"])
        cells = [row.name, f"{own['step_ms']:.3g}", f"{best['step_ms']:.3g}",
                 best["mode"] + (", split" if "split=1" in best["workload"] else ""), f"**{ratios[-1]:.2f}**",
                 f"{row.must:g}" + ("" if ratios[-1] >= row.must else ", missed"),
                 f"{own['peak_device_bytes'] / 2**20:.0f}", f"{memory / 2**20:.0f}" if memory else ""]
        lines.append("| " + " | ".join(cells) + " |")
    summary = f"Median ratio {statistics.median(ratios):.2f}, lowest {min(ratios):.2f}, on {results[0][1]['device']}."
    return "\n".join([*lines, "", summary])


def run_table(name: str, program: Path, only: list[str] | None) -> None:
    heading, all_rows = TABLES[name]
    rows = [row for row in all_rows() if any(fnmatch.fnmatch(row.name, pattern) for pattern in only or ["*"])]
    if not rows:
        raise SystemExit(f"No row of {name} matches")
    peers = start_peers(rows)
    text = table(measure(rows, peers, program), heading)
    print(text, flush=True)
    if failed := [peer.process.args for peer in peers if peer.process.wait()]:
        raise SystemExit(f"The table lacks peers that failed, so it was not saved: {failed}")
    if not only:
        page = HERE.parent / "docs" / "performance.md"
        before, after = re.split(f"(?<=<!-- {name} -->\n).*(?=<!-- /{name} -->)", page.read_text(), flags=re.DOTALL)
        page.write_text(before + text + "\n" + after)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--program", type=Path, default=HERE.parent / "build" / "lockstep")
    parser.add_argument("tables", nargs="*", default=["workloads"], help=", ".join(TABLES))
    parser.add_argument("--only", nargs="+", metavar="PATTERN")
    args = parser.parse_args()
    for name in args.tables:  # one at a time, since the peers of several would not fit the GPU
        run_table(name, args.program, args.only)


if __name__ == "__main__":
    main()
