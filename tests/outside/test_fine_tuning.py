"""Fine-tuning from the command line."""

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from conftest import csv_text, fitted, mlp
from test_onnx import exported
from test_units import logged

CLASSES = "softmax_cross_entropy"


def table(folder, name, random, labels):
    x = random.normal(3, 2, size=(60, 2)).astype("f4")
    rows = [[*row, labels[index % len(labels)]] for index, row in enumerate(x)]
    (folder / name).write_text(csv_text([["a", "b", "label"], *rows]))
    return {"train": {"file": name, "target": "label"}}


def test_a_fresh_head_learns_new_classes_on_the_old_features(folder, random):
    old = folder.train(table(folder, "old.csv", random, ["cat", "dog"]), mlp(2), CLASSES)
    data = table(folder, "new.csv", random, ["ant", "bee", "fly"])
    options = {"init": str(old), "fresh": "2.*", "freeze": ["0.*"]}
    new = folder.train(data, mlp(3), CLASSES, **options)
    assert fitted(new)["classes"] == ["ant", "bee", "fly"]
    assert fitted(new)["mean"] == fitted(old)["mean"]
    before, after = (load_file(run / "model.safetensors") for run in (old, new))
    for name in ("0.weight", "0.bias"):
        np.testing.assert_array_equal(after[name], before[name])

    # Commands take the trained head, and do not draw it again.
    x = np.loadtxt(folder / "new.csv", delimiter=",", skiprows=1, usecols=(0, 1))
    x = (x - np.array(fitted(new)["mean"], float)) / np.array(fitted(new)["deviation"], float)
    logits = np.tanh(x @ after["0.weight"].T + after["0.bias"]) @ after["2.weight"].T + after["2.bias"]
    np.testing.assert_allclose(folder.predict(new, "--input", "new.csv"), logits, atol=1e-5)

    shown = folder.run("check", "job.yaml")
    assert "Frozen: 24 of 51 parameters, in '0.weight', '0.bias'" in shown
    assert "Resuming" in folder.run("train", "job.yaml", "--out", new, "--set", "train.epochs=3")
    assert fitted(new)["classes"] == ["ant", "bee", "fly"]
    words = ["train", "job.yaml", "--out", new, "--set", "train.epochs=4", "--set", "train.freeze=[0.weight]"]
    folder.refuses(words, "train.freeze is [0.weight] here, but [0.*] in its checkpoint")

    folder.write_job(data, mlp(4), CLASSES, init=str(new))
    folder.refuses(["check", "job.yaml"], "2.weight has shape [3, 8]", "list it in train.fresh")
    folder.write_job(data, mlp(3), CLASSES, **{**options, "fresh": "0.*"})
    folder.refuses(["check", "job.yaml"], "the classes are 'cat', 'dog'")


def test_a_fresh_first_layer_learns_new_features_for_the_old_classes(folder, random):
    old = folder.train(table(folder, "old.csv", random, ["ant", "cat", "dog"]), mlp(3), CLASSES)
    rows = [[index, 2 * index, ["red", "blue"][index % 2], ["cat", "dog"][index % 2]] for index in range(40)]
    (folder / "new.csv").write_text(csv_text([["p", "q", "colour", "label"], *rows]))
    data = {"train": {"file": "new.csv", "target": "label"}}
    new = folder.train(data, mlp(3), CLASSES, init=str(old), fresh="0.*", freeze="2.*")
    assert load_file(new / "model.safetensors")["0.weight"].shape == (8, 4)
    assert "Resuming" in folder.run("train", "job.yaml", "--out", new, "--set", "train.epochs=3")
    assert fitted(new)["classes"] == ["ant", "cat", "dog"]
    assert list(map(float, fitted(new)["mean"][:2])) == pytest.approx([19.5, 39])
    assert folder.predict(new, "--input", "new.csv").shape == (40, 3)


def test_set_takes_patterns_back_and_slips_are_explained(folder, random):
    folder.write_job(table(folder, "old.csv", random, [0, 1]), freeze="0.*", ema=0.9)
    assert "Frozen" not in folder.run("check", "job.yaml", "--set", "train.freeze=[]")
    assert "after all 4 steps the weights of the first step still make up 73% of the result" in folder.said
    folder.run("check", "job.yaml", "--set", "train.epochs=20", "--set", "optimizer.sgd.groups=[]")
    assert "train.ema" not in folder.said
    folder.refuses(["check", "job.yaml", "--set", "train.freeze=*.bias"], "needs quotes")


def test_a_fresh_head_gets_the_unit_of_its_own_targets(folder, random):
    old = folder.train(table(folder, "old.csv", random, [0.5, 1.5]), mlp(1), "mse")
    new = folder.train(table(folder, "new.csv", random, [100.5, 300.5]), mlp(1), "mse", init=str(old), fresh="2.*")
    assert float(fitted(new)["target_mean"][0]) == pytest.approx(200.5)


def test_fresh_tensors_start_as_without_init_whatever_the_file_holds(folder, random):
    data = folder.save(input=random.normal(size=(8, 2)).astype("f4"), target=np.arange(8) % 2)
    drawn = load_file(folder.train({"train": data}, lr=0) / "model.safetensors")
    given = {"0.weight": np.ones((8, 2), "f4"), "0.bias": np.ones(8, "f4"), "2.extra": np.ones(5, "f4")}
    save_file(given, folder / "given.safetensors")
    run = folder.train({"train": data}, lr=0, init="given.safetensors", fresh="2.*")
    for name, tensor in load_file(run / "model.safetensors").items():
        np.testing.assert_array_equal(tensor, given.get(name, drawn[name]))


def test_the_average_is_the_result_of_every_command(folder, random):
    x = random.normal(size=(32, 3)).astype("f4")
    y = x[:, 0] + random.normal(size=32) > 0
    data = dict.fromkeys(("train", "valid", "test"), folder.save(input=x, target=y))
    weight = random.normal(size=(1, 3)).astype("f4")
    save_file({"0.weight": weight}, folder / "start.safetensors")
    options = {"epochs": 6, "ema": 0.5, "init": "start.safetensors", "early_stop": {"patience": 9}}
    run = folder.train(data, [{"dense": {"units": 1, "bias": False}}], lr=9, ranks=2, **options)

    def loss_of(weights):
        return np.mean(np.logaddexp(0, x @ weights[0]) - (x @ weights[0]) * y)

    averages = []
    for _ in range(6):
        weight = weight - 9 * (1 / (1 + np.exp(-x @ weight[0])) - y) @ x / 32
        averages.append((averages[-1] + weight) / 2 if averages else weight)
    losses = list(map(loss_of, averages))
    assert logged(run, "valid_loss") == pytest.approx(losses, rel=1e-4)
    assert logged(run, "test_loss") == pytest.approx([min(losses)], rel=1e-4)
    checkpoint = max((run / "checkpoints").iterdir())
    np.testing.assert_allclose(load_file(checkpoint)["raw/0.weight"], weight, atol=1e-4)
    for choice, wanted in [("best", averages[np.argmin(losses)]), ("last", averages[-1]), (checkpoint, averages[-1])]:
        words = ["--weights", choice]
        assert folder.evaluate(run, *words)["loss"] == pytest.approx(loss_of(wanted), rel=1e-4)
        np.testing.assert_allclose(folder.predict(run, "--input", "input.npy", *words), x @ wanted.T, atol=1e-4)
        np.testing.assert_allclose(exported(folder, run, *words).run(None, {"input": x})[0], x @ wanted.T, atol=1e-4)
