"""What is timed: each row's Lockstep job, the peers' ways to run the same model, and the ratio that it must reach."""

import json
from dataclasses import dataclass
from pathlib import Path

import yaml

HERE = Path(__file__).parent
NEARBY_SHARE = 0.75  # of a named workload's target, for its other shapes


@dataclass
class Row:
    name: str
    job: str  # the job file's text
    peers: list[list[str]]  # each a script of peers/ with its options, and last the workload
    must: float
    options: tuple[str, ...] = ()  # of `lockstep bench`


def torch(mode: str, dtype: str, workload: str, *options: str) -> list[str]:
    return ["torch_step.py", "--modes", mode, "--dtypes", dtype, *options, workload]


def job_text(name: str) -> str:
    return (HERE / "jobs" / f"{name}.yaml").read_text()


def named_rows() -> list[Row]:
    def row(name: str, must: float, peers: list[list[str]]) -> Row:
        return Row(name, job_text(name), peers, must)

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
        *(row(name, must, [torch("compile", "bf16", name)])
          for name, must in [("resnet18-32", 1.25), ("resnet50", 1.25), ("gpt2", 1.1)]),
    ]


def example_rows() -> list[Row]:
    def row(name: str, *dtypes: str) -> Row:
        modes = ("graph", "compile", "autotune")
        return Row(name, job_text(name), [torch(mode, dtype, name) for mode in modes for dtype in dtypes], 1)

    # cuDNN's fastest recurrent kernels take only fp16.
    return [*(row(name, "bf16") for name in ("tagger", "unet", "vision-transformer")), row("forecast", "bf16", "fp16")]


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


def random(kind: str, *shape: int, **options: int) -> dict[str, object]:
    return {"random": kind, "shape": shape, **options}


def shape_row(workload: str, sizes: dict[str, int], job: dict[str, object], with_jax: bool, must: float = 1) -> Row:
    name = workload + ":" + ",".join(f"{key}={value}" for key, value in sizes.items())
    job = job | {"optimizer": {"adamw": {"lr": 1e-4}}, "train": {"batch": sizes["batch"], "steps": 1000}}
    peers = [torch(mode, "bf16", name, "--round-ms", "30") for mode in ("graph", "compile")]
    return Row(name, json.dumps(job), peers + [["jax_step.py", name]] * with_jax, must)


def mlp_row(batch: int, inputs: int, width: int, depth: int) -> Row:
    examples = 4 * batch
    job: dict[str, object] = {
        "data": {"train": {"input": random("normal", examples, inputs), "weight": random("uniform", examples),
                           "target": random("integers", examples, below=2)}},
        "model": [{"repeat": {"times": depth, "body": [{"dense": {"units": width}}, "relu"]}}, {"dense": {"units": 1}}],
        "loss": "sigmoid_cross_entropy",
    }
    sizes = {"batch": batch, "inputs": inputs, "width": width, "depth": depth}
    return shape_row("mlp-events", sizes, job, True, NEARBY_SHARE * 3 if width <= 256 else 1)


def image_job(model: object, batch: int, colours: int, side: int, classes: int) -> dict[str, object]:
    images = {"input": random("normal", 2 * batch, colours, side, side),
              "target": random("integers", 2 * batch, below=classes)}
    return {"data": {"train": images}, "model": model, "loss": "softmax_cross_entropy"}


def lenet_row(batch: int, first: int, second: int, side: int, colours: int) -> Row:
    model = yaml.safe_load(job_text("lenet"))["model"]
    model[0]["conv2d"]["channels"], model[3]["conv2d"]["channels"] = first, second
    sizes = {"batch": batch, "first": first, "second": second, "side": side, "colours": colours}
    return shape_row("lenet", sizes, image_job(model, batch, colours, side, 10), True, NEARBY_SHARE * 2)


def resnet_row(workload: str, batch: int, side: int, classes: int) -> Row:
    model = yaml.safe_load(job_text(workload))["model"]
    return shape_row(workload, {"batch": batch, "side": side}, image_job(model, batch, 3, side, classes), False)


def shape_rows() -> list[Row]:
    return [
        mlp_row(256, 10, 128, 3), mlp_row(4096, 50, 100, 4), mlp_row(8192, 28, 256, 5), mlp_row(65536, 16, 64, 3),
        mlp_row(1024, 784, 200, 2), mlp_row(4096, 128, 1024, 4),
        lenet_row(64, 6, 16, 28, 1), lenet_row(1024, 20, 50, 28, 1), lenet_row(256, 48, 96, 32, 3),
        lenet_row(128, 32, 64, 64, 3),
        resnet_row("resnet18-32", 128, 48, 10), resnet_row("resnet50", 64, 160, 1000),
    ]  # fmt: skip


def prediction_rows() -> list[Row]:
    names = ("mlp-events", "lenet", "mlp-wide", "resnet18-32", "resnet50")
    return [Row(row.name, row.job, [torch(mode, "bf16", row.name + ":predict=1", "--round-ms", "30")
                                    for mode in ("graph", "compile")], 1, ("--predict",))
            for row in named_rows() if row.name in names]


# By the name of each table in docs/performance.md: its first headings and its rows.
TABLES = {
    "workloads": ("workload", named_rows),
    "examples": ("example", example_rows),
    "sweep": ("cell | units | batch | layers | directions | lengths", sweep_rows),
    "shapes": ("workload and its sizes", shape_rows),
    "prediction": ("workload", prediction_rows),
}
