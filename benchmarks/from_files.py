#!/usr/bin/env python3
"""Times `lockstep train` on files beside the bare step of `lockstep bench`, and the time up to a job's first step.

Needs numpy and PyYAML. The files hold random values, in the sizes and types of real sets.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml

from workloads import HERE

# The inputs' shape and type, the classes, the epochs, and what else the job's data has.
SETS: dict[str, tuple[tuple[int, ...], str, int, int, dict[str, object]]] = {
    "mlp-events": ((2_000_000, 28), "float32", 2, 100, {}),
    "lenet": ((60_000, 1, 28, 28), "uint8", 10, 50, {}),
    "resnet18-32": ((50_000, 3, 32, 32), "uint8", 10, 3, {"augment": [{"random_crop": {"padding": 4}}, "flip"]}),
}


def write_job(name: str, folder: Path) -> Path:
    shape, kind, classes, epochs, more = SETS[name]
    random = np.random.default_rng(0)
    job = yaml.safe_load((HERE / "jobs" / f"{name}.yaml").read_text())
    arrays = {
        "input": random.integers(256, size=shape, dtype="uint8") if kind == "uint8" else random.random(shape, "f4"),
        "target": random.integers(classes, size=shape[0]),
        "weight": random.random(shape[0], "f4"),
    }
    roles = {role: f"{name}-{role}.npy" for role in job["data"]["train"]}
    for role, file in roles.items():
        np.save(folder / file, arrays[role])
    job |= {"data": {"train": roles} | more, "train": {"batch": job["train"]["batch"], "epochs": epochs}}
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps(job))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    program = parser.parse_args().program.resolve()
    print("| job | bare step, examples/s | on files | share | first step, cold, s | warm, s |\n|" + " --- |" * 6)
    for name in SETS:
        with tempfile.TemporaryDirectory() as scratch:

            def run(*words: object, folder: str = scratch) -> tuple[str, float]:
                start = time.perf_counter()
                text = subprocess.check_output([program, *map(str, words)], cwd=folder, text=True,
                                               env=os.environ | {"XDG_CACHE_HOME": folder, "CUDA_CACHE_PATH": folder})
                return text, time.perf_counter() - start

            bare = HERE / "jobs" / f"{name}.yaml"
            cold, warm = (run("train", bare, "--out", out, "--set", "train.steps=1")[1] for out in ("cold", "warm"))
            step = json.loads(run("bench", bare, "--json")[0])["examples_per_s"]
            # The last epoch's line has the rate of the whole run.
            log = run("train", write_job(name, Path(scratch)), "--out", "run")[0]
            rate = float(re.findall(r"(\d+) examples/s", log)[-1])
        print(f"| {name} | {step:,.0f} | {rate:,.0f} | **{rate / step:.0%}** | {cold:.1f} | {warm:.1f} |", flush=True)


if __name__ == "__main__":
    main()
