"""ONNX Runtime against predict, for models with named inputs and heads."""

import json

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

from conftest import csv_text
from test_onnx import exported

CLASSES = "softmax_cross_entropy"


def dense(units):
    return {"dense": {"units": units}}


def block(sources, *layers, **keys):
    return {"from": sources, "layers": list(layers), **keys}


def ragged(random, name, count, steps, features=None):
    """Tokens, if there are no features. Padding holds NaN or -1, and the first sequence is empty."""
    sizes = (count, steps)
    x = random.normal(30, 5, (*sizes, features)).astype("f4") if features else random.integers(0, 11, sizes)
    lengths = random.integers(0, steps + 1, count) * (np.arange(count) > 0)
    x[np.arange(steps) >= lengths[:, None]] = np.nan if features else -1
    return {name: x, f"{name}_length": lengths}


def train(folder, given, targets, model, loss, **data):
    """Each array has the name of its input or head."""
    np.savez(folder / "train.npz", **given, **targets)
    inputs = [name for name in given if not name.endswith("_length")]
    roles = {"file": "train.npz", "inputs": {name: name for name in inputs}, "targets": {key: key for key in targets}}
    if lengths := {name: f"{name}_length" for name in inputs if f"{name}_length" in given}:
        roles["lengths"] = lengths
    return folder.train({"train": roles, "standardize": True, **data}, model, loss, lr=0.01)


def outputs(session, given):
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, given), strict=True))


def shapes(values):
    return {value.name: value.shape for value in values}


def shapes_of_outputs(session, given):
    return {name: values.shape for name, values in outputs(session, given).items()}


def assert_matches(folder, run, session, given, *options, file=None):
    np.savez(folder / "given.npz", **given)
    folder.run("predict", run, "--input", file or "given.npz", "--output", "out.npz", *options)
    got, want = outputs(session, given), np.load(folder / "out.npz")
    assert sorted(got) == sorted(want)
    for head, values in got.items():
        np.testing.assert_allclose(values, want[head], rtol=0, atol=1e-4, equal_nan=False, strict=True)


def test_a_tagger_with_a_head_for_each_jet_and_two_for_each_track(folder, random):
    def jets(count, steps):
        return {"jet": random.normal(-7, 3, (count, 3)).astype("f4"), **ragged(random, "tracks", count, steps, 4)}

    targets = {"flavour": np.array(["b", "c", "light"] * 8), "origin": random.integers(0, 5, (24, 6)),
               "depth": random.normal(40, 9, (24, 6, 2))}
    model = {"encoded": block(["tracks", "jet"], dense(9), "tanh"), "pooled": block("encoded", "sequence_mean"),
             "flavour": block("pooled", dense(3)), "origin": block(["encoded", "pooled"], dense(5)),
             "depth": block("encoded", dense(2))}
    run = train(folder, jets(24, 6), targets, model, {"flavour": CLASSES, "origin": CLASSES, "depth": "mse"})
    session = exported(folder, run)
    assert shapes(session.get_inputs()) == {
        "jet": ["batch", 3], "tracks": ["batch", "tracks_steps", 4], "tracks_length": ["batch"]}
    assert shapes(session.get_outputs()) == {
        "flavour": ["batch", 3], "origin": ["batch", "tracks_steps", 5], "depth": ["batch", "tracks_steps", 2]}
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes.flavour"]) == ["b", "c", "light"]
    for count, steps in [(1, 1), (40, 11)]:
        assert_matches(folder, run, session, jets(count, steps))

    padded = jets(1, 1)
    want, got = outputs(session, padded), outputs(session, padded | {"tracks": padded["tracks"][:, :0]})
    np.testing.assert_array_equal(got["flavour"], want["flavour"])
    assert (got["origin"].shape, got["depth"].shape) == ((1, 0, 5), (1, 0, 2))

    session, given = exported(folder, run, "--probabilities"), jets(7, 4)
    assert_matches(folder, run, session, given, "--probabilities")
    np.testing.assert_allclose(outputs(session, given)["flavour"].sum(1), 1, rtol=1e-6)


def test_each_sequence_has_its_own_steps_unless_it_is_joined_with_another(folder, random):
    def events(count, hit_steps, word_steps, fixed_steps=5):
        return (ragged(random, "hits", count, hit_steps, 2) | ragged(random, "kinds", count, hit_steps)
                | ragged(random, "words", count, word_steps)
                | {"wave": random.normal(size=(count, fixed_steps, 1)).astype("f4")})

    embedding = {"embedding": {"vocab": 11, "units": 4}}
    model = {"embedded": block("kinds", embedding),
             "joined": block(["hits", "embedded"], {"gru": {"units": 4, "bidirectional": True}}),
             "read": block("words", embedding, {"positions": {"steps": 9}}, {"attention": {"heads": 2}}),
             "hit_mean": block("joined", "sequence_mean"), "flat": block("wave", "flatten", dense(2)),
             "per_word": block(["read", "hit_mean", "flat"], dense(2)), "per_hit": block("joined", dense(1))}
    targets = {"per_word": random.normal(size=(16, 5, 2)), "per_hit": random.normal(size=(16, 5, 1))}
    run = train(folder, events(16, 5, 5), targets, model, {"per_word": "mse", "per_hit": "mse"})
    session = exported(folder, run)
    steps = {value.name: value.shape[1] for value in session.get_inputs() + session.get_outputs() if value.shape[1:]}
    assert steps == {"hits": "hits_steps", "kinds": "hits_steps", "per_hit": "hits_steps",
                     "words": "words_steps", "per_word": "words_steps", "wave": 5}
    for sizes in [(3, 1, 9), (13, 20, 2)]:
        assert_matches(folder, run, session, events(*sizes))
    assert shapes_of_outputs(session, events(2, 0, 3)) == {"per_hit": (2, 0, 1), "per_word": (2, 3, 2)}
    assert shapes_of_outputs(session, events(2, 3, 0)) == {"per_hit": (2, 3, 1), "per_word": (2, 0, 2)}
    for sizes in [(2, 3, 10), (2, 3, 3, 6)]:
        with pytest.raises(InvalidArgument):
            session.run(None, events(*sizes))


@pytest.mark.parametrize("shape", [(3, 6, 8), (6, 8, 3)])
def test_an_image_beside_a_vector_that_needs_float64(folder, random, shape):
    def photos(count):
        return {"photo": random.integers(0, 256, (count, *shape), "u1"), "time": random.normal(1.7e9, 50, (count, 2))}

    convolution = {"conv2d": {"channels": 2, "kernel": 3, "padding": 1}}
    model = {"mask": block(["photo", "time"], convolution), "age": block("mask", "global_avg_pool", dense(1))}
    targets = {"mask": random.integers(0, 2, (16, 6, 8)), "age": random.normal(3e9, 20, 16)}
    run = train(folder, photos(16), targets, model, {"mask": CLASSES, "age": "mse"})
    session = exported(folder, run)
    assert "the input 'time' of model.onnx is float64" in folder.said
    assert {value.name: value.type[7:-1] for value in session.get_inputs() + session.get_outputs()} == {
        "photo": "uint8", "time": "double", "mask": "float", "age": "double"}
    assert_matches(folder, run, session, photos(5))


def test_each_input_of_a_table_has_its_own_categories_and_gaps(folder, random):
    numbers = random.normal(100, 9, (16, 3)).round(2).astype("f4")
    numbers[3, 0] = numbers[5, 2] = np.nan
    is_red = np.arange(16) % 2
    rows = [[*("" if np.isnan(x) else x for x in numbers[i]), ("blue", "red")[is_red[i]], i % 3] for i in range(16)]
    (folder / "table.csv").write_text(csv_text([["a", "b", "c", "colour", "label"], *rows]))
    roles = {"file": "table.csv", "inputs": {"left": ["a", "b"], "right": ["colour", "c"]},
             "targets": {"kind": "label"}}
    data = {"train": roles, "missing": "mean", "standardize": True}
    run = folder.train(data, {"kind": block(["left", "right"], dense(3))}, {"kind": CLASSES})
    session = exported(folder, run)
    metadata = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    assert metadata == {"features.left": ["a", "b"], "features.right": ["colour", "c"],
                        "categories.right": {"colour": ["blue", "red"]}}
    given = {"left": numbers[:, :2], "right": np.stack([is_red, numbers[:, 2]], 1).astype("f4")}
    assert_matches(folder, run, session, given, file="table.csv")


def test_blocks_on_data_without_names(folder, random):
    def sequences(count, steps):
        return dict(zip(["input", "length"], ragged(random, "x", count, steps, 3).values(), strict=True))

    model = {"wide": block("input", dense(3), "tanh"), "last": block(["input", "wide"], dense(2), join="product")}
    run = folder.train({"train": folder.save(**sequences(8, 5), target=np.zeros((8, 5, 2)))}, model, "mse", lr=1e-4)
    session, given = exported(folder, run), sequences(3, 7)
    assert shapes(session.get_outputs()) == {"output": ["batch", "steps", 2]}
    folder.save(**given)
    want = folder.predict(run, "--input", "input.npy", "--length", "length.npy")
    np.testing.assert_allclose(outputs(session, given)["output"], want, rtol=0, atol=1e-4, strict=True)


def test_names_never_collide(folder, random):
    """The graph numbers its own values as mean_0, Sub_1 and so on."""
    sizes = {"Sub_1": (8, 2), "mean_0": (8, 2), "x": (8, 3, 2)}
    given = {name: random.normal(size=size).astype("f4") for name, size in sizes.items()}
    np.savez(folder / "train.npz", **given, count=np.full(8, 2), y=np.zeros((8, 3, 1)))
    roles = {"file": "train.npz", "inputs": {name: name for name in given}, "lengths": {"x": "count"},
             "targets": {"x_length": "y"}}
    model = {"x_length": block(list(given), dense(1))}
    run = folder.train({"train": roles, "standardize": True}, model, {"x_length": "mse"})
    got = outputs(exported(folder, run), given | {"x_length_": np.full(8, 2)})["x_length"]
    np.testing.assert_allclose(got, folder.predict(run, "--input", "train.npz"), rtol=0, atol=1e-4, strict=True)
