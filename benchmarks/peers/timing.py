"""What the peers share: how a workload is named, and how a prepared step is timed."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Contender:
    workload: str
    mode: str
    run: Callable[[int], object]  # takes that many turns and waits for the device
    steps_per_turn: int = 1
    peak_bytes: int | None = None


def parse(workload: str) -> tuple[str, dict[str, str]]:
    """`lstm-text:hidden=384,batch=48` is a workload with some of its sizes changed."""
    name, _, changes = workload.partition(":")
    return name, dict(change.split("=") for change in changes.split(",") if change)


def step_milliseconds(contender: Contender, turns: int) -> float:
    start = time.perf_counter()
    contender.run(turns)
    return (time.perf_counter() - start) * 1e3 / (turns * contender.steps_per_turn)


def report(contenders: list[Contender], round_ms: float) -> None:
    """Says that set-up is done, waits for a line or the end of standard input, then times each contender."""
    print("ready", flush=True)
    sys.stdin.readline()
    for contender in contenders:
        contender.run(2)
        turns = max(3, int(round_ms / contender.steps_per_turn / step_milliseconds(contender, 2)))
        step_ms = statistics.median(step_milliseconds(contender, turns) for _ in range(5))
        figures = {"step_ms": round(step_ms, 4), "peak_bytes": contender.peak_bytes}
        print(json.dumps({"workload": contender.workload, "mode": contender.mode} | figures), flush=True)
    print("done", flush=True)
