#!/usr/bin/env python3
"""Train whole models with the product and with PyTorch, and compare.

    models.py build/lockstep --only 'graph-*' 'tune-*' --ranks 1 3

Compared: each step's loss, and each tensor's change over the run. Needs torch and safetensors.
"""

import argparse
import copy
import fnmatch
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from check import TOLERANCES, distance, run, tensors

Batch = dict[str, Tensor]
EXAMPLES, BATCH, EPOCHS = 17, 7, 2
PLAIN_DATA = {"input": "x", "target": "y"}


@dataclass
class Case:
    net: nn.Module
    arrays: Batch
    loss: Callable[[Any, Batch], Tensor]
    job: dict[str, Any]  # `model` and `loss`, and what else differs from the usual job
    roles: dict[str, Any] = field(default_factory=lambda: PLAIN_DATA)
    optimizer: Callable[[Any], torch.optim.Optimizer] = lambda net: torch.optim.SGD(net.parameters(), lr=0.1)


def dense(units: int) -> dict[str, Any]:
    return {"dense": {"units": units}}


def conv(channels: int, kernel: int) -> dict[str, Any]:
    return {"conv2d": {"channels": channels, "kernel": kernel, "padding": kernel // 2}}


def blocks(**layers: list[nn.Module]) -> nn.Module:
    return nn.ModuleDict({name: nn.Sequential(*items) for name, items in layers.items()})


def tagger() -> Case:
    """Two inputs, one of them ragged; two heads with their own divisors; weights; ignored labels."""
    count = torch.randint(0, 7, (EXAMPLES,))
    valid = torch.arange(6) < count[:, None]
    arrays = {"jet": torch.randn(EXAMPLES, 3), "tracks": torch.randn(EXAMPLES, 6, 4).where(valid[..., None], torch.nan),
              "count": count, "flavour": torch.randint(3, (EXAMPLES,)), "w": torch.rand(EXAMPLES) + 0.1,
              "origin": torch.randint(-1, 5, (EXAMPLES, 6)).where(valid, -1)}

    def loss(net: Any, b: Batch) -> Tensor:
        def beside(steps: Tensor, vector: Tensor) -> Tensor:
            return torch.cat([steps, vector[:, None].expand(-1, 6, -1)], -1)

        encoded = net.encoded(beside(b["tracks"].nan_to_num(), b["jet"]))
        pooled = (encoded * (torch.arange(6) < b["count"][:, None])[..., None]).sum(1)
        flavour = F.cross_entropy(net.flavour(pooled), b["flavour"], reduction="none")
        origin = F.cross_entropy(net.origin(beside(encoded, pooled)).mT, b["origin"], ignore_index=-1, reduction="none")
        w = b["w"]
        return (flavour * w).sum() / w.sum() + 0.5 * (origin * w[:, None]).sum() / (b["origin"] >= 0).sum()

    net = blocks(encoded=[nn.Linear(7, 9), nn.Tanh()], flavour=[nn.Linear(9, 3)], origin=[nn.Linear(18, 5)])
    return Case(net, arrays, loss, {
        "model": {"encoded": {"from": ["tracks", "jet"], "layers": [dense(9), "tanh"]},
                  "pooled": {"from": "encoded", "layers": ["sequence_sum"]},
                  "flavour": {"from": "pooled", "layers": [dense(3)]},
                  "origin": {"from": ["encoded", "pooled"], "layers": [dense(5)]}},
        "loss": {"flavour": {"softmax_cross_entropy": {"normalize": "weight"}},
                 "origin": {"softmax_cross_entropy": {"ignore": -1, "scale": 0.5, "normalize": "count"}}},
    }, {"inputs": {"jet": "jet", "tracks": "tracks"}, "lengths": {"tracks": "count"}, "weight": "w",
        "targets": {"flavour": "flavour", "origin": "origin"}})


def unet() -> Case:
    """A skip connection, and a class for each pixel, stored as bytes."""
    net = blocks(down=[nn.Conv2d(2, 6, 3, padding=1), nn.GroupNorm(3, 6), nn.SiLU()],
                 deep=[nn.AvgPool2d(2), nn.Conv2d(6, 5, 3, padding=1), nn.Tanh(), nn.Upsample(scale_factor=2)],
                 mask=[nn.Conv2d(11, 3, 1)])
    arrays = {"x": torch.randn(EXAMPLES, 2, 8, 10), "y": torch.randint(3, (EXAMPLES, 8, 10), dtype=torch.uint8)}

    def loss(net: Any, b: Batch) -> Tensor:
        down = net.down(b["x"])
        return F.cross_entropy(net.mask(torch.cat([down, net.deep(down)], 1)), b["y"].long())

    return Case(net, arrays, loss, {
        "model": {"down": {"from": "image", "layers": [conv(6, 3), {"group_norm": {"groups": 3}}, "silu"]},
                  "deep": {"from": "down", "layers": [{"avg_pool": {"kernel": 2}}, conv(5, 3), "tanh",
                                                      {"upsample": {"factor": 2}}]},
                  "mask": {"from": ["down", "deep"], "layers": [conv(3, 1)]}},
        "loss": {"mask": "softmax_cross_entropy"},
    }, {"inputs": {"image": "x"}, "targets": {"mask": "y"}})


def mixed() -> Case:
    """Tokens beside floats, two ragged inputs of different steps, an image, and a head that feeds another block."""
    hits, tracks = torch.randint(0, 12, (EXAMPLES,)), torch.randint(0, 5, (EXAMPLES,))
    arrays = {"hits": torch.randn(EXAMPLES, 14, 2), "ids": torch.randint(6, (EXAMPLES, 14)), "n_hits": hits,
              "tracks": torch.randn(EXAMPLES, 4, 3), "n_tracks": tracks, "image": torch.randn(EXAMPLES, 2, 6, 6),
              "y": torch.randint(2, (EXAMPLES,)), "map": torch.randn(EXAMPLES, 1, 6, 6),
              "map_w": torch.rand(EXAMPLES, 6, 6)}
    net = blocks(kinds=[nn.Embedding(6, 2)], cells=[nn.Linear(4, 5), nn.Tanh()], paths=[nn.Linear(3, 5), nn.Tanh()],
                 y=[nn.Linear(5, 1)], map=[nn.Conv2d(3, 1, 3, padding=1)])

    def loss(net: Any, b: Batch) -> Tensor:
        def mean(steps: Tensor, count: Tensor) -> Tensor:
            valid = torch.arange(steps.shape[1]) < count[:, None]
            return (steps * valid[..., None]).sum(1) / count.clamp(min=1)[:, None]

        cells = mean(net.cells(torch.cat([b["hits"], net.kinds(b["ids"])], -1)), b["n_hits"])
        y = net.y(cells * mean(net.paths(b["tracks"]), b["n_tracks"]))
        error = net.map(torch.cat([b["image"], y[..., None, None].expand(-1, -1, 6, 6)], 1)) - b["map"]
        return (F.binary_cross_entropy_with_logits(y[:, 0], b["y"].double())
                + 2 * (error[:, 0].square() * b["map_w"]).sum() / b["map_w"].sum())

    return Case(net, arrays, loss, {
        "model": {"map": {"from": ["image", "y"], "layers": [conv(1, 3)]},
                  "y": {"from": ["cells", "paths"], "join": "product", "layers": [dense(1)]},
                  "cells": {"from": ["hits", "kinds"], "layers": [dense(5), "tanh", "sequence_mean"]},
                  "kinds": {"from": "ids", "layers": [{"embedding": {"vocab": 6, "units": 2}}]},
                  "paths": {"from": "tracks", "layers": [dense(5), "tanh", "sequence_mean"]}},
        "loss": {"y": "sigmoid_cross_entropy", "map": {"mse": {"scale": 2, "normalize": "weight"}}},
    }, {"inputs": {name: name for name in ["hits", "ids", "tracks", "image"]}, "weights": {"map": "map_w"},
        "lengths": {"hits": "n_hits", "ids": "n_hits", "tracks": "n_tracks"}, "targets": {"y": "y", "map": "map"}})


def classified(net: Any, b: Batch) -> Tensor:
    return F.cross_entropy(net(b["x"]), b["y"])


def examples(*shape: int) -> Batch:
    return {"x": torch.randn(EXAMPLES, *shape), "y": torch.randint(3, (EXAMPLES,))}


def frozen() -> Case:
    """A frozen middle layer passes gradients on and does not decay; the head has its own rate."""
    net = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 8).requires_grad_(False), nn.Tanh(), nn.Linear(8, 3))
    groups = [{"match": ["4.*"], "lr": 0.3, "weight_decay": 0}]
    return Case(net, examples(5), classified, {
        "model": [dense(8), "tanh", dense(8), "tanh", dense(3)], "loss": "softmax_cross_entropy",
        "train": {"freeze": ["2.*"]},
        "optimizer": {"sgd": {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.1, "groups": groups}},
    }, optimizer=lambda net: torch.optim.SGD(
        [{"params": net[0].parameters()}, {"params": net[4].parameters(), "lr": 0.3, "weight_decay": 0}],
        lr=0.1, momentum=0.9, weight_decay=0.1))


CASES: dict[str, Callable[[], Case]] = {
    "tune-frozen": frozen, "graph-tagger": tagger, "graph-unet": unet, "graph-mixed": mixed,
}


def train_reference(case: Case) -> tuple[list[float], Batch]:
    net = copy.deepcopy(case.net).double().train()
    data = {name: t.double() if t.is_floating_point() else t for name, t in case.arrays.items()}
    optimizer, losses = case.optimizer(net), []
    for first in list(range(0, EXAMPLES, BATCH)) * EPOCHS:
        optimizer.zero_grad()
        loss = case.loss(net, {name: t[first:first + BATCH] for name, t in data.items()})
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses, tensors(net)


def train_product(case: Case, args: argparse.Namespace, ranks: int, folder: Path) -> Batch:
    np.savez(folder / "data.npz", **{name: t.numpy() for name, t in case.arrays.items()})
    job = {"data": {"train": {"file": str(folder / "data.npz"), **case.roles}},
           "optimizer": {"sgd": {"lr": 0.1}}, **case.job}
    job["train"] = {"batch": BATCH, "epochs": EPOCHS, "shuffle": False, "log_every": 1, "precision": args.precision,
                    **case.job.get("train", {})}
    save_file(tensors(case.net), folder / "init.safetensors")
    job["train"]["init"] = "init.safetensors"
    (folder / "job.yaml").write_text(json.dumps(job))
    binary, changes = str(args.binary.resolve()), [word for change in args.set for word in ("--set", change)]
    run([binary, "train", "job.yaml", "--out", "run", "--device", args.device, *changes], ranks, folder)
    return load_file(folder / "run/model.safetensors")


def worst_error(case: Case, args: argparse.Namespace, ranks: int) -> tuple[float, str]:
    """The largest error as a share of its limit, and what it is in."""
    limits, initial, (losses, final) = TOLERANCES[args.precision], tensors(case.net), train_reference(case)
    with tempfile.TemporaryDirectory() as scratch:
        trained = train_product(case, args, ranks, Path(scratch))
        records = [json.loads(line) for line in Path(scratch, "run/metrics.jsonl").read_text().splitlines()]
    floor = 1e-2 * max((final[name] - start).norm().item() for name, start in initial.items() if "running" not in name)
    logged = [record["loss"] for record in records if "loss" in record]
    return max([(distance("losses", logged, losses) / limits["loss"], "step losses"),
                *((distance(name, trained[name].double() - start, final[name] - start, floor) / limits["change"], name)
                  for name, start in initial.items())])


def main(cases: dict[str, Callable[[], Case]]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN")
    parser.add_argument("--ranks", nargs="+", type=int, default=[1])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", choices=TOLERANCES, default="fp32")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args, verdicts = parser.parse_args(), []
    for name in (name for name in cases if any(fnmatch.fnmatch(name, pattern) for pattern in args.only)):
        torch.manual_seed(args.seed)
        case = cases[name]()
        for ranks in args.ranks:
            try:
                share, what = worst_error(case, args, ranks)
                detail = f"worst: {what} at {share:.2g} of its limit"
            except (ValueError, KeyError, OSError, RuntimeError, subprocess.TimeoutExpired) as problem:
                share, detail = float("inf"), f"{type(problem).__name__}: {problem}"
            verdicts.append(share <= 1)
            print(f"{'ok  ' if verdicts[-1] else 'FAIL'} {name} on {ranks}: {detail}", flush=True)
    print(f"{sum(verdicts)} passed, {verdicts.count(False)} failed")
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(CASES))
