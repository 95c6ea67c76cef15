"""Validating within an epoch, and changing the rate on a resume, against the same arithmetic in NumPy."""

import json
import shutil

import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file


def lines_of(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def curve(run, key):
    return {line["step"]: line[key] for line in lines_of(run / "metrics.jsonl") if key in line}


def train(folder, run, *assignments, **options):
    return folder.run("train", "job.yaml", "--out", run, *(f"--set={one}" for one in assignments), **options)


def write_bias_job(folder, optimizer, **settings):
    """Only a bias learns, from 0 towards 1, in epochs of 7 steps. The validation loss is least at a bias of 0.5."""
    for name, values in {"x": np.zeros((14, 1)), "y": np.ones(14), "v": np.arange(14) % 2}.items():
        np.save(folder / f"{name}.npy", values.astype(np.float32))
    job = {
        "data": {"train": {"input": "x.npy", "target": "y.npy"}, "valid": {"input": "x.npy", "target": "v.npy"}},
        "model": [{"dense": {"units": 1}}],
        "loss": "mse",
        "optimizer": optimizer,
        "train": {"batch": 2, "steps": 20, "log_every": 1, "init": {"uniform": 0}, "precision": "fp32", **settings},
    }
    (folder / "job.yaml").write_text(yaml.safe_dump(job))


def bias_in(file):
    return load_file(file)["0.bias"][0]


def bias_after(steps):
    return 1 - 0.84**steps


SGD = {"sgd": {"lr": 0.08}}


def test_validations_come_every_few_steps_and_at_each_epochs_end(folder):
    write_bias_job(folder, SGD, steps=15, valid_every=2)
    assert "step 4/15" in train(folder, "run")
    steps = [line["step"] for line in lines_of(folder / "run/metrics.jsonl") if "valid_loss" in line]
    assert steps == [2, 4, 6, 7, 8, 10, 12, 14, 15]
    losses = list(curve(folder / "run", "valid_loss").values())
    np.testing.assert_allclose(losses, (bias_after(np.array(steps)) - 0.5) ** 2 + 0.25, rtol=1e-5)
    assert bias_in(folder / "run/best.safetensors") == pytest.approx(bias_after(4), 1e-5)
    folder.refuses(["check", "job.yaml", "--set", "data={train: {input: x.npy, target: y.npy}}"], "add data.valid")


def test_patience_counts_validations_also_across_a_pause(folder):
    write_bias_job(folder, SGD, valid_every=2, early_stop={"patience": 4})
    assert "for 4 validation(s)" in train(folder, "unbroken", ranks=2)
    assert max(curve(folder / "unbroken", "loss")) == 10
    for steps in (5, 8, 20):
        train(folder, "paused", f"train.steps={steps}")
    assert max(curve(folder / "paused", "loss")) == 10
    assert folder.evaluate("paused")["loss"] == pytest.approx((bias_after(4) - 0.5) ** 2 + 0.25, 1e-5)
    assert "finished run" in train(folder, "paused")


def test_a_plateau_counts_validations_and_its_cuts_end_with_it(folder):
    write_bias_job(folder, SGD, steps=11, valid_every=2)
    train(folder, "run", "schedule={plateau: {patience: 1, factor: 0.5}}")
    train(folder, "run", "train.steps=12")
    rates = list(curve(folder / "run", "lr").values())
    np.testing.assert_allclose(rates, [0.08] * 7 + [0.04] * 3 + [0.02, 0.08], rtol=1e-6)


def bias_after_adam(rates):
    bias = mean = square = 0.0
    for step, rate in enumerate(rates, 1):
        gradient = 2 * (bias - 1)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        bias -= rate * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    return bias


def test_a_resume_changes_the_rate_and_the_schedule_and_keeps_the_moments(folder):
    write_bias_job(folder, {"adam": {"lr": 0.1}}, steps=6)
    train(folder, "run")
    lower = "optimizer.adam.lr=0.03"
    folder.refuses(["train", "job.yaml", "--out", "run", "--set", lower], "has ended at step 6", "train.steps")
    assert "optimizer.lr changes from 0.1 to 0.03 after step 6" in train(folder, "run", lower, "train.steps=10")
    assert "optimizer.lr changes" not in train(folder, "run", lower, "train.steps=16", "schedule=linear", ranks=2)
    rates = [0.1] * 6 + [0.03] * 4 + [0.03 * (16 - step) / 16 for step in range(10, 16)]
    np.testing.assert_allclose(list(curve(folder / "run", "lr").values()), rates, rtol=1e-6)
    assert bias_in(folder / "run/model.safetensors") == pytest.approx(bias_after_adam(rates), 1e-5)
    assert lines_of(folder / "run/changes.jsonl") == [
        {"step": 6, "key": "optimizer.lr", "from": 0.1, "to": 0.03},
        {"step": 10, "key": "schedule", "from": "constant", "to": "linear"},
    ]
    words = ["train", "job.yaml", "--out", "run", "--set=train.steps=20", "--set=optimizer.adam.betas=[0.5, 0.999]"]
    folder.refuses(words, "optimizer.betas.0 is 0.5 here")


def test_a_change_that_no_checkpoint_has_seen_is_forgotten(folder):
    write_bias_job(folder, SGD, steps=6)
    train(folder, "run")
    shutil.copytree(folder / "run/checkpoints", folder / "kept")
    train(folder, "run", "optimizer.sgd.lr=0.01", "train.steps=9")
    shutil.rmtree(folder / "run/checkpoints")
    shutil.move(folder / "kept", folder / "run/checkpoints")
    train(folder, "run", "train.steps=9")
    assert not (folder / "run/changes.jsonl").exists()
    assert bias_in(folder / "run/model.safetensors") == pytest.approx(bias_after(9), 1e-5)


def test_a_resume_changes_a_groups_rate_and_the_floor(folder):
    write_bias_job(folder, {"adam": {"lr": 0.1, "groups": [{"match": "*.bias", "lr": 0.05}]}}, steps=6)
    train(folder, "run", "schedule=linear")
    train(folder, "run", "train.steps=10", "optimizer.adam.groups.0.lr=0.02", "schedule={linear: {min_factor: 0.5}}")
    rates = [0.05 * (6 - step) / 6 for step in range(6)] + [0.02 * (1 - step / 20) for step in range(6, 10)]
    assert bias_in(folder / "run/model.safetensors") == pytest.approx(bias_after_adam(rates), 1e-5)
    keys = [line["key"] for line in lines_of(folder / "run/changes.jsonl")]
    assert keys == ["optimizer.groups.0.lr", "schedule.min_factor"]
