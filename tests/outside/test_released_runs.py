"""Runs keep the meaning that they recorded. The release of format 1 wrote those in format-1/: never write them anew."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

RUNS = Path(__file__).parent / "format-1"


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("name", sorted(path.name for path in RUNS.iterdir()))
def test_a_run_of_format_1_predicts_and_resumes_as_it_did(folder, name):
    shutil.copytree(RUNS / name, folder.path, dirs_exist_ok=True)
    (folder / "run/report.html").touch()
    words = ["--probabilities"] if "entropy" in (folder / "job.yaml").read_text() else []
    got = folder.predict("run", "--input", next(folder.path.glob("input*")), *words)
    np.testing.assert_allclose(got, np.load(folder / "predicted.npy"), rtol=1e-5, strict=True)

    for epochs in (4, 5):
        assert "Resuming" in folder.run("train", "job.yaml", "--out", "run", "--set", f"train.epochs={epochs}")
    weights = load_file(folder / "run/model.safetensors")
    for key, want in load_file(folder / "extended.safetensors").items():
        np.testing.assert_allclose(weights[key], want, rtol=1e-4, atol=1e-6)
    last = lines_of(folder / "extended.jsonl")[-1]
    assert lines_of(folder / "run/metrics.jsonl")[-1] == pytest.approx(last, rel=1e-4)


def test_eval_knows_the_rows_that_a_run_of_format_1_held_out(folder):
    shutil.copytree(RUNS / "prices", folder.path, dirs_exist_ok=True)
    assert folder.evaluate("run")["job_loss"] == pytest.approx(lines_of(folder / "run/metrics.jsonl")[-1]["valid_loss"])
    header, *rows = (folder / "input.csv").read_text().splitlines(keepends=True)
    (folder / "input.csv").write_text(header + "".join(sorted(rows)))
    folder.refuses(["eval", "run"], "not those that training held out")


def test_a_run_of_format_1_does_not_resume_with_frozen_weights_or_an_average(folder):
    shutil.copytree(RUNS / "prices", folder.path, dirs_exist_ok=True)
    words = ["train", "job.yaml", "--out", "run", "--set", "train.epochs=5", "--set"]
    folder.refuses([*words, "train.freeze=0.bias"], "train.freeze is [0.bias] here, but [] in its checkpoint")
    folder.refuses([*words, "train.ema=0.5"], "train.ema is 0.5 here, but 0 in its checkpoint")
