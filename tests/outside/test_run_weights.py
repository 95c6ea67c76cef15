"""Which weights a command takes, and what comes with them."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from conftest import assert_same_model, csv_text, fitted, mlp
from test_onnx import exported
from test_units import logged

TRAIN = ["train", "job.yaml", "--out"]
TEXT_MODEL = [{"embedding": {"units": 4}}, "dense"]


def overfit(folder, random, **options):
    """A run whose validation loss turns up, and the validation set's input."""
    for name in ("train", "valid"):
        x = random.normal(size=(40, 12)).astype("f4")
        np.savez(folder / f"{name}.npz", x=x, y=x[:, 0] + random.normal(size=40) > 0)
    data = {"train": {"file": "train.npz", "target": "y"}, "valid": "valid.npz", "test": "valid.npz"}
    return folder.train(data, lr=1, **{"epochs": 60, "early_stop": {"patience": 8}, **options}), x


def test_early_stopping_uses_the_best_epoch(folder, random):
    run, x = overfit(folder, random, ranks=2)
    losses = logged(run, "valid_loss")
    assert losses[-1] > 1.05 * losses.min()
    assert logged(run, "test_loss") == pytest.approx([losses.min()])
    y = np.load(folder / "valid.npz")["y"]
    file = str(run / "best.safetensors")
    for words, name, loss in [
        ([], "best", losses.min()),
        (["--weights", "last"], "last", losses[-1]),
        (["--weights", file], file, losses.min()),
    ]:
        figures = folder.evaluate(run, *words)
        assert (figures["weights"], figures["loss"]) == (name, pytest.approx(loss, rel=1e-5))
        predicted = folder.predict(run, "--input", "valid.npz", *words)
        for logits in (predicted, exported(folder, run, *words).run(None, {"input": x})[0]):
            assert np.mean(np.logaddexp(0, logits[:, 0]) - logits[:, 0] * y) == pytest.approx(loss, rel=1e-4)
    assert "Weights: best" in folder.run("export", run, "model.onnx")


def test_an_extended_run_goes_on_from_its_last_weights_and_remembers_its_best(folder, random):
    whole, _ = overfit(folder, random, early_stop={"patience": 60})
    assert logged(whole, "valid_loss").argmin() < 30
    folder.run(*TRAIN, "parts", "--set", "train.epochs=30")
    folder.run(*TRAIN, "parts")
    assert_same_model(folder / "parts", whole)
    assert logged(folder / "parts", "test_loss") == logged(whole, "valid_loss").min()


def test_an_unfinished_run_gives_its_newest_checkpoint(folder, random):
    run, _ = overfit(folder, random, epochs=3, checkpoint_every=2)
    (run / "report.html").unlink()
    max((run / "checkpoints").iterdir()).unlink()
    for _ in ("beside the weights of an earlier end", "alone"):
        assert folder.evaluate(run, "--weights", "last")["loss"] == pytest.approx(logged(run, "valid_loss")[1])
        (run / "model.safetensors").unlink(missing_ok=True)
    (run / "best.safetensors").unlink()
    folder.refuses(["eval", run, "--weights", "best"], "has no best.safetensors")
    folder.refuses(["eval", run, "--weights", "final"], "best, last or a file")


def write_table(folder, name, random, low, labels, columns=("a", "b", "label")):
    rows = [{"a": random.uniform(low, low + 9), "b": random.normal(), "label": label} for label in labels * 20]
    (folder / name).write_text(csv_text([columns, *([row[key] for key in columns] for row in rows)]))
    return {"train": {"file": name, "target": "label"}}


@pytest.mark.parametrize("init", ["", "model.safetensors", "checkpoints/step-0000000004.safetensors"])
def test_weights_of_a_run_bring_its_features_classes_and_scaling(folder, random, init):
    recipe = mlp(3), "softmax_cross_entropy"
    first = folder.train(write_table(folder, "old.csv", random, 0, ["x", "y", "z"]), *recipe)
    data = write_table(folder, "new.csv", random, 50, ["y", "z"], ("label", "b", "a"))
    second = folder.train(data, *recipe, lr=0, init=str(first / init))
    want = folder.predict(first, "--input", "new.csv")
    np.testing.assert_array_equal(folder.predict(second, "--input", "new.csv"), want)
    assert fitted(second)["classes"] == ["x", "y", "z"]
    assert logged(second, "loss")[-1] > 0

    shutil.rmtree(first)
    assert "Resuming" in folder.run(*TRAIN, second, "--set", "train.epochs=3")
    folder.write_job(data, *recipe, lr=0, epochs=4)
    assert "Resuming" in folder.run(*TRAIN, second)
    np.testing.assert_array_equal(folder.predict(second, "--input", "new.csv"), want)


def test_weights_of_a_regression_bring_their_targets_unit(folder, random):
    x = random.normal(size=(40, 2))
    first = folder.train({"train": folder.save(input=x, target=x[:, 0] * 1e4), "standardize": True}, mlp(1), "mse")
    second = folder.train({"train": folder.save(input=x, target=x[:, 1])}, mlp(1), "mse", lr=0, init=str(first))
    np.testing.assert_array_equal(*(folder.predict(run, "--input", "input.npy") for run in (first, second)))


def test_what_contradicts_a_runs_weights_is_refused(folder, random):
    data = write_table(folder, "old.csv", random, 0, ["x", "y"])
    first = folder.train(data)
    for change, cause in [({"standardize": False}, "take standardised"), ({"classes": ["y", "x"]}, "another order")]:
        folder.write_job(data | change, init=str(first))
        folder.refuses(["check", "job.yaml"], cause)
    other = folder.train(write_table(folder, "new.csv", random, 50, ["x", "y"]))
    folder.refuses(["eval", other, "--input", "new.csv", "--weights", first / "model.safetensors"], "scaling")


def test_weights_of_a_text_bring_its_words(folder):
    def train(text, **options):
        (folder / "text.txt").write_text(text * 9)
        data = {"train": {"text": "text.txt", "tokens": "words", "steps": 4}}
        return folder.train(data, TEXT_MODEL, "softmax_cross_entropy", **options)

    first = train("a b c d\n")
    second = train("d c\n", lr=0, init=str(first))
    assert (second / "vocabulary.txt").read_text() == (first / "vocabulary.txt").read_text()
    assert folder.evaluate(second, "--input", "text.txt") == folder.evaluate(first, "--input", "text.txt")
    folder.refuses(["check", "job.yaml", "--set", "data.train.tokens=bytes"], "a text of words, not of bytes")


@pytest.mark.parametrize("tokens", ["bytes", "words"])
def test_published_token_weights_are_refused_for_a_text(folder, tokens):
    (folder / "text.txt").write_text("to be or not\n" * 9)
    shapes = {"0.weight": (300, 4), "1.weight": (300, 4), "1.bias": (300,)}
    save_file({name: np.ones(shape, "f4") for name, shape in shapes.items()}, folder / "model.safetensors")
    model = [{"embedding": {"vocab": 300, "units": 4}}, {"dense": {"units": 300}}]
    data = {"train": {"text": "text.txt", "tokens": tokens, "steps": 4}, "shape": [4]}
    folder.write_job(data, model, "softmax_cross_entropy", init="model.safetensors")
    folder.refuses([*TRAIN, "run"], "300 tokens", "token_file")
    if tokens == "bytes":
        folder.refuses(["eval", ".", "--input", "text.txt"], "300 tokens", "token_file")


@pytest.mark.parametrize("prefix", ["module.", "_orig_mod.", "_orig_mod.module.", "module._orig_mod."])
def test_the_prefixes_of_pytorchs_wrappers_are_dropped(folder, random, prefix):
    x = random.normal(size=(20, 2)).astype("f4")
    data = {"train": folder.save(input=x, target=x[:, 0] > 0)}
    model = ["batch_norm", {"dense": {"units": 1, "name": "module"}}]
    run = folder.train(data, model)
    tensors = load_file(run / "model.safetensors") | {"0.num_batches_tracked": np.array(2)}
    save_file({prefix + name: values for name, values in tensors.items()}, folder / "wrapped.safetensors")
    got = exported(folder, run, "--weights", "wrapped.safetensors").run(None, {"input": x})[0]
    np.testing.assert_allclose(got, folder.predict(run, "--input", "input.npy"), atol=1e-5)


def test_a_set_that_the_command_would_ignore_is_refused(folder, random):
    run = folder.train(write_table(folder, "t.csv", random, 0, ["x", "y"]) | {"valid": 0.25})
    predict = ["predict", run, "--input", "t.csv", "--output", "out.npy"]
    for words, changes in [
        (["eval", run], ["train.init=w.safetensors", "train.seed=1", "optimizer.sgd.lr=1", "train={batch: 4}"]),
        (["eval", run], ["data.standardize=false", "data.classes=[y, x]"]),
        (predict, ["data.valid=0.5", "train.epochs=3"]),
        (["export", run, "model.onnx"], ["train.precision=bf16"]),
        (["bench", "job.yaml"], ["train.checkpoint_every=1"]),
    ]:
        for change in changes:
            folder.refuses([*words, "--set", change], f"--set {change}")
    folder.run(*predict, "--set", "train.batch=7", "--set", "data.missing={fill: 0}")
