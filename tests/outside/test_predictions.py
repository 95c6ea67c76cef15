"""`predict` with named inputs and heads, its columns' names, and each example's loss."""

import zipfile

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image
from safetensors.numpy import load_file
from scipy.special import log_softmax, softmax

from conftest import Folder, mlp

ROWS, STEPS = 45, 4
TIMES = 1.7e9  # float32 has steps of 128 there


def dense(units):
    return {"dense": {"units": units}}


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    """A trained run with two inputs and three heads, its arrays, and each head's output by NumPy."""
    folder, random = Folder(tmp_path_factory.mktemp("tagger")), np.random.default_rng(1)
    data = {
        "jet": random.normal(size=(ROWS, 3)).astype("f4"),
        "tracks": random.normal(size=(ROWS, STEPS, 2)).astype("f4"),
        "count": np.arange(ROWS) % (STEPS + 1),
        "flavour": random.choice(["b", "c", "light"], ROWS),
        "origin": random.integers(-1, 2, (ROWS, STEPS)),
        "time": TIMES + random.normal(size=ROWS),
        "w": random.uniform(1, 2, ROWS),
        "id": 2**40 + np.arange(ROWS),
    }
    np.savez(folder / "jets.npz", **data)
    for name, array in data.items():
        np.save(folder / f"{name}.npy", array)
    roles = {"inputs": {"jet": "jet", "tracks": "tracks"}, "lengths": {"tracks": "count"}, "weight": "w"}
    heads = {"flavour": "softmax_cross_entropy", "origin": {"softmax_cross_entropy": {"ignore": -1, "scale": 0.5}},
             "time": "mse"}
    roles["targets"] = {name: name for name in heads}
    job = {
        "data": {"train": {"file": "jets.npz", **roles}, "standardize": True},
        "model": {
            "flavour": {"from": "jet", "layers": [dense(3)]},
            "origin": {"from": "tracks", "layers": [dense(2)]},
            "time": {"from": "jet", "layers": [dense(1)]},
        },
        "loss": heads,
        "optimizer": {"sgd": {"lr": 0.1}},
        "train": {"batch": 16, "steps": 2, "precision": "fp32"},
    }
    (folder / "job.yaml").write_text(yaml.safe_dump(job, sort_keys=False))
    folder.run("train", "job.yaml", "--out", "run")

    tensors, valid = load_file(folder / "run/model.safetensors"), np.arange(STEPS) < data["count"][:, None]
    jet = (data["jet"] - data["jet"].mean(0)) / data["jet"].std(0)
    tracks = (data["tracks"] - data["tracks"][valid].mean(0)) / data["tracks"][valid].std(0)
    outputs = {
        name: x.astype("f8") @ tensors[f"{name}.0.weight"].T + tensors[f"{name}.0.bias"]
        for name, x in [("flavour", jet), ("origin", tracks), ("time", jet)]
    }
    outputs["origin"] *= valid[..., None]
    outputs["time"] = outputs["time"] * data["time"].std() + data["time"].mean()
    return folder, data, outputs


def arrays_of(folder, *words, ranks=1):
    folder.run("predict", "run", *words, "--output", "out.npz", ranks=ranks)
    assert zipfile.ZipFile(folder / "out.npz").testzip() is None
    return dict(np.load(folder / "out.npz"))


def assert_close(found, expected):
    assert list(found) == list(expected)
    for name, array in expected.items():
        assert found[name].shape == array.shape
        np.testing.assert_allclose(found[name], array, rtol=0, atol=2e-5, err_msg=name)


@pytest.mark.parametrize("ranks, words", [
    (3, "--input jets.npz"),
    (1, "--input jet=jet.npy --input tracks=tracks.npy --length count.npy"),
    (1, "--input jet=jet.npy --input tracks=jets.npz"),
    (1, "--input jets.npz --input tracks=tracks.npy"),
])
def test_an_archive_holds_each_head(tagger, ranks, words):
    folder, _, outputs = tagger
    assert_close(arrays_of(folder, *words.split(), ranks=ranks), outputs)


def test_a_table_has_the_heads_side_by_side(tagger):
    folder, data, outputs = tagger
    folder.run("predict", "run", "--input", "jets.npz", "--input", "jet=jet.npy", "--output", "out.csv",
               "--probabilities", "--keep", "id", "--keep", "time")
    table = pd.read_csv(folder / "out.csv")
    flavours, origins = ["flavour_b", "flavour_c", "flavour_light"], [f"origin_{i}" for i in range(2 * STEPS)]
    assert list(table) == ["id", "time", *flavours, *origins, "predicted_time"]
    assert table.id.tolist() == data["id"].tolist()
    np.testing.assert_allclose(table[flavours], softmax(outputs["flavour"], -1), atol=1e-5)
    np.testing.assert_allclose(table.predicted_time, outputs["time"][:, 0], rtol=0, atol=2e-5)


def test_each_head_has_its_unweighted_loss(tagger):
    folder, data, outputs = tagger
    counted = (np.arange(STEPS) < data["count"][:, None]) & (data["origin"] >= 0)
    terms = -np.take_along_axis(log_softmax(outputs["origin"], -1), data["origin"][..., None], -1)[..., 0]
    classes = np.unique(data["flavour"], return_inverse=True)[1]
    losses = {
        "flavour_loss": -log_softmax(outputs["flavour"], -1)[np.arange(ROWS), classes],
        "origin_loss": np.ma.array(terms, mask=~counted).mean(1).filled(np.nan),
        "time_loss": (outputs["time"][:, 0] - data["time"]) ** 2,
    }
    assert_close(arrays_of(folder, "--input", "jets.npz", "--loss", ranks=2), outputs | losses)


def test_eval_takes_each_role_from_a_file_of_its_own(tagger):
    folder = tagger[0]
    words = ["--input=jet=jet.npy", "--input=tracks=tracks.npy", "--length=tracks=count.npy", "--weight=w.npy"]
    words += [f"--target={name}={name}.npy" for name in ("flavour", "origin", "time")]
    assert folder.evaluate("run", *words) == folder.evaluate("run", "--input", "jets.npz")


@pytest.mark.parametrize("words, message", [
    ("--input jets.npz --output x.npy", "let the output end in .npz or .csv"),
    ("--input jet=jet.npy --output x.npz", "add --input tracks=FILE"),
    ("--input jets=jet.npy --output x.npz", "did you mean 'jet'"),
    ("--input jets.npz --loss --target time.npy --output x.npz", "--target flavour=time.npy"),
    ("--input jet=jet.npy --input tracks=jets.npz --output jet.npy", "would overwrite the input"),
])
def test_slips_are_refused(tagger, words, message):
    folder = tagger[0]
    folder.refuses(["predict", "run", *words.split()], message)
    assert not list(folder.path.glob("x.*"))


def test_image_files_keep_their_names_beside_other_inputs(folder, random):
    files = [f"pictures/{i}.png" for i in range(6)]
    (folder / "pictures").mkdir()
    for file in files:
        Image.fromarray(random.integers(0, 255, (4, 4, 3), dtype="u1")).save(folder / file)
    pd.DataFrame({"id": range(10, 16), "age": range(6)}).to_csv(folder / "notes.csv", index=False)
    np.save(folder / "y.npy", np.arange(6) % 2)
    roles = {"inputs": {"scan": "pictures", "notes": {"file": "notes.csv", "key": "age"}}, "targets": {"ill": "y.npy"}}
    model = {"flat": {"from": "scan", "layers": ["flatten"]}, "ill": {"from": ["flat", "notes"], "layers": mlp(1)}}
    run = folder.train({"train": roles}, model, {"ill": "sigmoid_cross_entropy"})
    folder.run("predict", run, "--input=scan=pictures", "--input=notes=notes.csv", "--keep=id", "--output=out.csv")
    table = pd.read_csv(folder / "out.csv")
    assert (list(table), table.file.tolist(), table.id.tolist()) == (["file", "id", "ill"], files, list(range(10, 16)))


def test_an_autoencoder_needs_only_its_input(folder, random):
    x = (random.normal(size=(40, 3)) * [1, 10, 100]).astype("f4")
    np.save(folder / "x.npy", x)
    run = folder.train({"train": {"input": "x.npy", "target": "x.npy"}, "standardize": True}, mlp(3), "mse")
    np.save(folder / "new.npy", 2 * x[:7])
    outputs = folder.predict(run, "--input", "new.npy")
    losses = folder.predict(run, "--input", "new.npy", "--loss")
    np.testing.assert_allclose(losses, ((outputs - 2 * x[:7]) ** 2).mean(1), rtol=1e-4)


@pytest.mark.parametrize("target, outputs, loss, header", [
    ("kind", 2, "softmax_cross_entropy", ["cat", "dog", "loss"]),
    ("kind", 1, "sigmoid_cross_entropy", ["dog", "loss"]),
    ("flag", 1, "sigmoid_cross_entropy", ["output_0", "loss"]),
    (["price", "flag"], 2, "mse", ["price", "flag", "loss"]),
])
def test_columns_are_named_by_class_or_target(folder, random, target, outputs, loss, header):
    table = {"x": random.normal(size=20), "kind": ["dog", "cat"] * 10, "flag": [0, 1] * 10, "price": range(20)}
    pd.DataFrame(table).to_csv(folder / "t.csv", index=False)
    run = folder.train({"train": {"file": "t.csv", "input": "x", "target": target}}, mlp(outputs), loss)
    folder.run("predict", run, "--input", "t.csv", "--loss", "--output", "out.csv")
    assert list(pd.read_csv(folder / "out.csv")) == header
