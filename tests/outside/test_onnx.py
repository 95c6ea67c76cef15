"""ONNX Runtime against predict, for every layer."""

import json
import re

import numpy as np
import onnx
import onnxruntime
import pytest
import yaml

# The shape of an example, with T for any number of steps, and the model.
MODELS = {
    "activations": (
        "4",
        "[dense: {units: 6}, relu, dense: {units: 6, bias: false}, leaky_relu, dropout, gelu, "
        "dense: {units: 6, name: mid}, silu, elu, mish, softplus, tanh, identity, sigmoid, softmax, log_softmax]",
    ),
    "images": (
        "4 9 8",
        "[conv2d: {channels: 6, kernel: [3, 2], padding: [2, 1], dilation: [2, 1], groups: 2}, "
        "max_pool: {kernel: 3, stride: [2, 1], padding: 1}, avg_pool: {kernel: 2, padding: 1}, flatten]",
    ),
    "pooled": ("2 7 7", "[conv2d: {channels: 3, kernel: 3, stride: 2, bias: false}, global_avg_pool]"),
    "residual": (
        "T 3",
        "[residual: {body: [dense: {units: 4}, tanh], shortcut: [dense: {units: 4}]}, "
        "repeat: {times: 2, body: [residual: {body: [gru: {units: 4}]}, relu]}]",
    ),
    "set": ("T 3", "[dense: {units: 6}, layer_norm: {eps: 0.1}, attention: {heads: 2}, sequence_mean]"),
    "writer": (
        "T",
        "[embedding: {vocab: 11, units: 6}, positions: {steps: 9}, attention: {heads: 3, causal: true}, "
        "layer_norm, dense: {tie: 0}]",
    ),
    "enlarged": (
        "2 3 4",
        "[conv_transpose2d: {channels: 6, kernel: [3, 2], stride: 2, padding: [1, 0], output_padding: [1, 0], "
        "dilation: [1, 2], groups: 2}, group_norm: {groups: 3}, silu, upsample: {factor: [3, 2], mode: bilinear}, "
        "upsample: {factor: [4, 3]}, max_pool: {kernel: 7}, flatten, group_norm: {groups: 2}]",
    ),
    "patches": ("3 4 6", "[patches: {size: [2, 3], units: 4}, attention: {heads: 2}, rms_norm, sequence_first]"),
    "summed": ("T 3", "[conv1d: {channels: 4, kernel: 3, padding: 1}, gelu: {exact: true}, sequence_sum]"),
    "greatest": ("T 3", "[conv1d: {channels: 6, kernel: 2, padding: 2, dilation: 2, groups: 3}, sequence_max]"),
    "attended": ("T 3", "[dense: {units: 6}, group_norm: {groups: 2}, attention_pool]"),
    "strided": ("5 3", "[conv1d: {channels: 4, kernel: 3, stride: 2}, sequence_mean]"),
    "normed images": ("2 5 5", "[batch_norm: {eps: 0.1}, flatten, batch_norm]"),
    "normed sequence": ("T 3", "[batch_norm, sequence_mean]"),
    "flat sequence": ("5 3", "[dense: {units: 2}, flatten]"),
    "mean": ("T", "[embedding: {vocab: 11, units: 4}, tanh, dense: {units: 3}, sequence_mean]"),
    "tagger": (
        "T",
        "[embedding: {vocab: 11, units: 4}, lstm: {units: 5, layers: 2, bidirectional: true}, "
        "dense: {units: 3}, softmax]",
    ),
    **{
        f"{cell} {options}": (
            "T 3",
            f"[{cell}: {{units: 4, bidirectional: true, {options}}}, "
            f"{cell}: {{units: 3, bidirectional: true, output: last, {options}}}]",
        )
        for cell, options in [
            ("rnn", "activation: tanh"),
            ("rnn", "activation: relu"),
            ("rnn", "activation: identity"),
            ("lstm", "layers: 2"),
            ("lstm", "activation: identity, gate_activation: tanh"),
            ("gru", "reset: after"),
            ("gru", "reset: before"),
            ("gru", "update: new"),
            ("gru", "reset: before, update: new, activation: relu"),
            ("gru", "activation: sigmoid, gate_activation: relu"),
            ("gru", "reset: before, update: new, activation: sigmoid, gate_activation: tanh"),
            ("gru", "update: new, gate_activation: relu"),
            ("gru", "activation: identity"),
        ]
    },
}


def examples(random, shape, count, steps):
    """Padding holds NaN or -1."""
    sizes = [count] + [steps if size == "T" else int(size) for size in shape.split()]
    x = random.integers(0, 11, sizes) if shape == "T" else random.normal(30, 5, sizes).astype("f4")
    if shape != "T" and len(sizes) != 3:
        return {"input": x}
    lengths = random.integers(0, sizes[1] + 1, count)
    x[np.arange(sizes[1]) >= lengths[:, None]] = -1 if shape == "T" else np.nan
    return {"input": x, "length": lengths}


def exported(folder, run, *options):
    folder.run("export", run, "model.onnx", *options)
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    return onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])


def assert_matches(folder, run, session, given, *options):
    words = [word for role, file in folder.save(**given).items() for word in (f"--{role}", file)]
    np.testing.assert_allclose(
        session.run(None, given)[0],
        folder.predict(run, *words, *options),
        rtol=0,
        atol=1e-4,
        equal_nan=False,
        strict=True,
    )


@pytest.mark.parametrize("name", MODELS)
def test_every_layer(folder, random, name):
    shape, model = MODELS[name]
    target = np.zeros((20, 5, 2) if name in ("residual", "tagger", "writer") else (20, 2))
    data = {"train": folder.save(**examples(random, shape, 20, 5), target=target), "standardize": shape != "T"}
    run = folder.train(data, [*yaml.safe_load(model), {"dense": {"units": 2}}], "mse", lr=1e-3)
    session = exported(folder, run)
    for count, steps in [(1, 1), (7, 5), (40, 9)]:
        assert_matches(folder, run, session, examples(random, shape, count, steps))
    if shape.startswith("T"):
        padded = examples(random, shape, 2, 1) | {"length": np.zeros(2, "i8")}
        want = session.run(None, padded)[0]
        got = session.run(None, padded | {"input": padded["input"][:, :0]})[0]
        np.testing.assert_array_equal(got, want[:, :0] if want.ndim == 3 else want, strict=True)


def test_the_cases_cover_every_layer_that_a_job_can_name(folder):
    folder.write_job({"train": folder.save(input=np.zeros(2), target=np.zeros(2))}, ["?" * 30])
    folder.refuses(["check", "job.yaml"], "known are")
    known = set(folder.said.split("known are ")[1].strip().split(", "))
    assert known <= {word for _, model in MODELS.values() for word in re.findall(r"\w+", model)}


def test_a_residual_network_has_no_transposes(folder, random):
    block = [{"conv2d": {"channels": 4, "kernel": 3, "padding": 1}}, "batch_norm", "relu", "dropout"]
    model = [*block, {"residual": {"body": block}}, {"max_pool": {"kernel": 2}}, "global_avg_pool"]
    given = examples(random, "3 6 6", 8, 0)
    data = {"train": folder.save(**given, target=np.zeros((8, 2)))}
    run = folder.train(data, [*model, {"dense": {"units": 2}}], "mse")
    assert_matches(folder, run, exported(folder, run), given)
    operators = [node.op_type for node in onnx.load(folder / "model.onnx").graph.node]
    normed = ["Conv", "BatchNormalization", "Relu"]
    assert operators == [*normed, *normed, "Add", "MaxPool", "ReduceSum", "Mul", "MatMul", "Add", "Identity"]


def test_a_token_past_the_vocabulary_fails(folder, random):
    data = {"train": folder.save(**examples(random, "T", 8, 3), target=np.zeros((8, 2)))}
    model = [{"embedding": {"vocab": 11, "units": 2}}, "sequence_mean"]
    session = exported(folder, folder.train(data, model, "mse"))
    with pytest.raises(Exception, match="out of data bounds"):
        session.run(None, {"input": np.array([[11]]), "length": np.array([1])})


def test_pixels_and_probabilities(folder, random):
    images = random.integers(0, 256, (20, 2, 4, 4), "u1")
    data = {"train": folder.save(input=images, target=np.arange(20) % 3), "standardize": True}
    run = folder.train(data, ["flatten", {"dense": {"units": 3}}], "softmax_cross_entropy")
    assert_matches(folder, run, exported(folder, run, "--probabilities"), {"input": images}, "--probabilities")


def test_a_mean_with_more_digits_than_float32(folder, random):
    x = random.normal(1e4, 1, (50, 1))
    (folder / "events.csv").write_text("x,y\n" + "".join(f"{value},{'ab'[i % 2]}\n" for i, value in enumerate(x[:, 0])))
    run = folder.train({"train": {"file": "events.csv", "target": "y"}})
    session = exported(folder, run)
    assert_matches(folder, run, session, {"input": x.astype("f4")})
    names = session.get_modelmeta().custom_metadata_map
    assert {key: json.loads(value) for key, value in names.items()} == {"features": ["x"], "classes": ["a", "b"]}


def test_a_stateful_model_of_text(folder, random):
    (folder / "text.txt").write_text("to be or not to be\n" * 20)
    model = [{"embedding": {"units": 4}}, {"lstm": {"units": 5, "stateful": True}}, "dense"]
    run = folder.train(
        {"train": {"text": "text.txt", "tokens": "words", "steps": 4}}, model, "softmax_cross_entropy", batch=3
    )
    assert_matches(folder, run, exported(folder, run), {"input": random.integers(0, 5, (3, 9))})
