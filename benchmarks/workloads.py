"""What is timed: each row's Lockstep job, the peers' ways to run the same model, and the ratio that it must reach."""

import json
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent


@dataclass
class Row:
    name: str
    job: str  # the job file's text
    peers: list[list[str]]  # each a script of peers/ with its options, and last the workload
    must: float


def torch(mode: str, dtype: str, workload: str, *options: str) -> list[str]:
    return ["torch_step.py", "--modes", mode, "--dtypes", dtype, *options, workload]


def named_rows() -> list[Row]:
    def row(name: str, must: float, peers: list[list[str]]) -> Row:
        return Row(name, (HERE / "jobs" / f"{name}.yaml").read_text(), peers, must)

    def recurrent(name: str) -> Row:
        forms = [name, name + ":split=1"]
        return row(name, 2, [torch(mode, "fp16", form) for mode in ("graph", "compile") for form in forms]
                   + [torch("graph", "bf16", name)])

    return [
        *map(recurrent, ["lstm-text", "gru-text", "rnn-text", "lstm-narrow", "ptb-small", "ptb-medium", "ptb-large"]),
        row("gru-before-text", 3, [["jax_step.py", "gru-before-text"]]),
        row("mlp-events", 3, [torch("autotune", "bf16", "mlp-events"), torch("graph,compile", "bf16", "mlp-events"),
                              ["jax_step.py", "mlp-events"]]),
        row("lenet", 2, [torch("graph,compile", "bf16", "lenet"), ["jax_step.py", "lenet"]]),
        row("mlp-wide", 1.05, [torch("graph,compile", "bf16", "mlp-wide")]),
    ]


def sweep_row(cell: str, hidden: int, batch: int, layers: int, directions: int, ragged: bool) -> Row:
    """A character model of 64 steps. Ragged lengths are spread evenly up to that."""
    steps, examples = 64, max(4 * batch, 64)
    tokens = {"random": "integers", "below": 256, "shape": [examples, steps]}
    lengths = {"length": {"random": "integers", "below": steps + 1, "shape": [examples]}} if ragged else {}
    dropout = {"dropout": {"rate": 0.1}}
    stack = {cell: {"units": hidden, "layers": layers, "dropout": 0.1, "bidirectional": directions == 2}}
    job = {
        "data": {"train": {"input": tokens, "target": tokens} | lengths},
        "model": [{"embedding": {"vocab": 256, "units": 128}}, dropout, stack, dropout, {"dense": {"units": 256}}],
        "loss": "softmax_cross_entropy",
        "optimizer": {"adamw": {"lr": 1e-4}},
        "train": {"batch": batch, "steps": 1000},
    }
    shape = f"{cell}-text:steps={steps},hidden={hidden},batch={batch},layers={layers},directions={directions}"
    forms = [",ragged=1"] if ragged else []
    if not ragged or directions == 1:
        forms += [f",ragged={2 * ragged},split={split}" for split in range(min(layers, 2))]
    name = " | ".join(map(str, [cell, hidden, batch, layers, directions, "ragged" if ragged else "full"]))
    return Row(name, json.dumps(job), [torch("graph", "fp16", shape + form, "--round-ms", "20") for form in forms], 1)


SWEEP = [
    ("lstm", 32, 1, 1, 1, False), ("gru", 32, 1024, 2, 2, True), ("lstm", 64, 64, 4, 1, False),
    ("rnn", 64, 256, 1, 2, False), ("lstm", 100, 32, 2, 2, True), ("gru", 100, 512, 1, 1, False),
    ("lstm", 128, 8, 3, 1, False), ("lstm", 128, 1024, 1, 1, True), ("gru", 256, 16, 2, 1, True),
    ("lstm", 256, 128, 2, 2, False), ("rnn", 300, 4, 3, 1, False), ("lstm", 300, 50, 1, 2, True),
    ("gru", 300, 256, 2, 1, False), ("lstm", 384, 48, 4, 1, False), ("lstm", 512, 1, 2, 1, False),
    ("gru", 512, 32, 3, 2, True), ("lstm", 512, 512, 1, 1, False), ("lstm", 650, 20, 2, 2, False),
    ("gru", 650, 128, 1, 1, True), ("lstm", 768, 16, 1, 1, False), ("rnn", 1024, 64, 2, 1, False),
    ("lstm", 1024, 8, 2, 1, False), ("gru", 1024, 256, 1, 2, True), ("lstm", 1024, 64, 4, 1, False),
    ("gru", 1500, 32, 1, 1, True), ("lstm", 2048, 1, 1, 1, False), ("gru", 2048, 64, 2, 1, False),
    ("lstm", 2048, 1024, 1, 1, False),
]  # fmt: skip


def sweep_rows() -> list[Row]:
    return [sweep_row(*point) for point in SWEEP]
