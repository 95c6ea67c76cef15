"""The examples train, ONNX Runtime matches predict on each, and the benchmarks time the same models."""

import subprocess
import sys

import h5py
import numpy as np
import pytest
import yaml
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from conftest import ROOT
from test_onnx import exported
from test_units import logged

COUNT = 4


def jets(folder, _):
    """Each of these returns what predict reads, and the same examples as ONNX Runtime takes them."""
    with h5py.File(folder / "valid.h5") as file:
        jet, tracks = file["jets"][:], file["tracks"][:]
    return "valid.h5", {
        "jet": structured_to_unstructured(jet[["pt", "eta"]]),
        "tracks": structured_to_unstructured(tracks[["d0", "z0", "pt_share", "dr"]]),
        "tracks_length": tracks["valid"].sum(1),
    }


def pictures(folder, _):
    images = np.stack([Image.open(path) for path in sorted((folder / "valid/images").iterdir())])
    return "valid/images", {"input": images.transpose(0, 3, 1, 2)}


def clothes(folder, _):
    return "input.npy", {"input": np.load(folder / "input.npy")}


def hours(folder, job):
    steps = job["data"]["window"]["steps"]
    lines = (folder / "load.csv").read_text().splitlines()[: steps + COUNT]
    (folder / "recent.csv").write_text("\n".join(lines) + "\n")
    windows = sliding_window_view(np.loadtxt(lines[1:], "f4", delimiter=","), steps, 0)
    return "recent.csv", {"input": windows.transpose(0, 2, 1)}


@pytest.mark.parametrize(
    ("path", "benchmark", "size", "examples"),
    [
        ("tagger/job.yaml", "tagger", 80, jets),
        ("unet/job.yaml", "unet", 32, pictures),
        ("vision_transformer.yaml", "vision-transformer", 32, clothes),
        ("forecast/job.yaml", "forecast", 600, hours),
    ],
)
def test_example(folder, random, path, benchmark, size, examples):
    path = ROOT / "examples" / path
    job, timed = (yaml.safe_load(file.read_text()) for file in (path, ROOT / f"benchmarks/jobs/{benchmark}.yaml"))
    assert [timed["model"], timed["loss"]] == [job["model"], job["loss"]]
    assert timed["train"]["batch"] == job["train"]["batch"]
    if path.name == "job.yaml":
        subprocess.run([sys.executable, path.with_name("make_data.py"), str(size)], cwd=folder.path, check=True)
    else:  # in place of Fashion-MNIST
        classes = random.integers(0, 2, size)
        images = random.integers(0, 128, (size, 1, 28, 28)) + 128 * classes.reshape(-1, 1, 1, 1)
        job["data"] |= {"train": folder.save(input=images.astype("u1"), target=classes), "valid": 0.2}

    short = {"batch": 2 if benchmark == "unet" else 16, "steps": 16, "log_every": 1, "precision": "fp32"}
    (folder / "job.yaml").write_text(yaml.safe_dump(job | {"schedule": "constant", "train": short}, sort_keys=False))
    folder.run("train", "job.yaml", "--out", "run")
    losses = logged(folder / "run", "loss")
    assert losses[-5:].mean() < 0.9 * losses[:3].mean()

    file, given = examples(folder, job)
    folder.run("predict", "run", "--input", file, "--output", "out.npz")
    predicted, session = np.load(folder / "out.npz"), exported(folder, folder / "run")
    assert sorted(predicted) == sorted(output.name for output in session.get_outputs())
    for name, want in predicted.items():
        (got,) = session.run([name], {key: values[-COUNT:] for key, values in given.items()})
        np.testing.assert_allclose(got, want[-COUNT:], rtol=1e-5, atol=1e-4, equal_nan=False, strict=True)
