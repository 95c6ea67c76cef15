"""A folder in which the lockstep program runs as a user would run it."""

import contextlib
import json
import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml

ROOT = Path(__file__).parents[2]
PROGRAM = Path(os.environ.get("LOCKSTEP", ROOT / "build/lockstep")).resolve()
DEVICE = os.environ.get("LOCKSTEP_DEVICE", "cpu")
# Open MPI's own allocations outlive its ranks, so only single processes are checked for leaks.
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
          "-x", "LSAN_OPTIONS=detect_leaks=0", "-np"]


def mlp(outputs):
    return [{"dense": {"units": 8}}, "tanh", {"dense": {"units": outputs}}]


def csv_text(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


@contextlib.contextmanager
def open_files_limited_to(count):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


class Folder:
    def __init__(self, path):
        self.path, self.runs, self.said = path, 0, ""

    def __truediv__(self, name):
        return self.path / name

    def run(self, *words, ranks=1, code=0):
        command = [*([*MPIRUN, ranks] if ranks > 1 else []), PROGRAM, *words, "--device", DEVICE]
        done = subprocess.run(list(map(str, command)), cwd=self.path, capture_output=True, text=True, timeout=120)
        assert done.returncode == code, done.stderr
        self.said = done.stderr
        return done.stdout

    def refuses(self, words, *parts, ranks=1):
        self.run(*words, ranks=ranks, code=2)
        assert self.said.count("error:") == 1, self.said
        for part in parts:
            assert part in self.said

    def write_job(self, data, model=None, loss="sigmoid_cross_entropy", lr=0.1, **train):
        job = {
            "data": data,
            "model": model or mlp(1),
            "loss": loss,
            "optimizer": {"sgd": {"lr": lr}},
            "train": {"batch": 32, **({} if "steps" in train else {"epochs": 2}), "precision": "fp32", **train},
        }
        (self / "job.yaml").write_text(yaml.safe_dump(job))

    def train(self, data, *recipe, ranks=1, **options):
        """Returns the new run's folder."""
        self.write_job(data, *recipe, **options)
        self.runs += 1
        self.run("train", "job.yaml", "--out", f"run{self.runs}", ranks=ranks)
        return self / f"run{self.runs}"

    def refuses_data(self, data, *parts, **options):
        self.write_job(data)
        self.refuses(["check", "job.yaml"], *parts, **options)

    def predict(self, run, *words, ranks=1):
        self.run("predict", run, *words, "--output", "out.npy", ranks=ranks)
        return np.load(self / "out.npy")

    def evaluate(self, run, *words, ranks=1):
        return json.loads(self.run("eval", run, "--json", *words, ranks=ranks))

    def save(self, **arrays):
        """Saves each role's array, and returns the set."""
        for role, array in arrays.items():
            np.save(self / f"{role}.npy", array)
        return {role: f"{role}.npy" for role in arrays}


def weights_of(run):
    content = (run / "model.safetensors").read_bytes()
    return np.frombuffer(content, np.float32, offset=8 + int.from_bytes(content[:8], "little"))


def fitted(run):
    return yaml.load((run / "job.yaml").read_text(), yaml.BaseLoader)["data"]["fitted"]


def assert_same_model(run, other, tolerance=0.0):
    np.testing.assert_allclose(weights_of(run), weights_of(other), rtol=0, atol=tolerance)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def random():
    return np.random.default_rng(0)
