"""The units of targets and weights change nothing but the units of the results."""

import json

import numpy as np
import pytest
from sklearn import metrics

from conftest import assert_same_model, fitted, mlp
from test_onnx import assert_matches, exported

CONV = {"conv2d": {"channels": 2, "kernel": 1}}
# The input's shape, the target's, the target's axis of features, and the model.
REGRESSIONS = {
    "one value": ((3,), (), None, mlp(1)),
    "two units": ((3,), (2,), 1, mlp(2)),
    "a value for each step": ((4, 3), (4,), None, mlp(1)),
    "as many values as steps": ((2, 3), (2,), 1, ["sequence_mean", *mlp(2)]),
    "an image": ((3, 6, 5), (2, 6, 5), 1, [CONV]),
}


def logged(run, key):
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return np.array([line[key] for line in lines if key in line])


@pytest.mark.parametrize("name", REGRESSIONS)
def test_targets_in_another_unit_give_the_same_model(folder, random, name):
    shape, target_shape, axis, model = REGRESSIONS[name]
    x, y = random.normal(size=(40, *shape)).astype("f4"), random.normal(size=(40, *target_shape))
    unit = 1e5 if axis is None else np.array([1e5, 1e-3]).reshape(2, *[1] * (y.ndim - 2))

    def train(target, ranks):
        given = folder.save(input=x, target=target)
        data = {"train": given, "valid": given, "standardize": True}
        return folder.train(data, model, "mse", lr=0.5, ranks=ranks, epochs=6, early_stop={"patience": 6})

    plain = train(y, 1)
    outputs = folder.predict(plain, "--input", "input.npy").reshape(y.shape)
    run = train((y + 3) * unit, 2)
    assert_same_model(run, plain, 1e-4)
    got = folder.predict(run, "--input", "input.npy").reshape(y.shape)
    np.testing.assert_allclose(got / unit - 3, outputs, atol=1e-3)

    def by_feature(values):
        return values.reshape(-1, 1) if axis is None else np.moveaxis(values, axis, -1).reshape(-1, 2)

    truth, got = by_feature((y + 3) * unit), by_feature(got)
    squared = metrics.mean_squared_error(truth, got)
    want = {"loss": squared, "rmse": squared**0.5, "mae": metrics.mean_absolute_error(truth, got)}
    figures = folder.evaluate(run)
    assert {key: figures[key] for key in want} == pytest.approx(want, rel=1e-3)
    assert figures["r2"] == pytest.approx(metrics.r2_score(truth, got), abs=1e-3)
    assert np.abs(logged(run, "valid_loss") / squared - 1).min() < 1e-3
    np.testing.assert_allclose(
        exported(folder, run).run(None, {"input": x})[0].reshape(y.shape) / unit - 3, outputs, atol=1e-3
    )


def test_the_huber_loss_and_its_delta_are_in_the_targets_unit(folder, random):
    x, y = random.normal(size=(40, 3)).astype("f4"), random.normal(size=(40, 2)) * [1, 0.2]

    def train(unit, ranks):
        data = {"train": folder.save(input=x, target=(y + 3) * unit), "standardize": True}
        loss = {"huber": {"delta": 0.5 * unit}}
        return folder.train(data | {"valid": data["train"]}, mlp(2), loss, ranks=ranks)

    plain, run = train(1, 1), train(1e5, 2)
    assert_same_model(run, plain, 1e-4)
    errors = np.abs(folder.predict(run, "--input", "input.npy") - (y + 3) * 1e5)
    terms = np.where(errors < 5e4, errors**2 / 2, 5e4 * (errors - 2.5e4))
    assert 0.1 < (errors > 5e4).mean() < 0.9
    assert folder.evaluate(run)["loss"] == pytest.approx(terms.mean(), rel=1e-4)
    deviation = y.std(0) * 1e5
    scaled = terms / (deviation * np.minimum(deviation, 5e4))
    assert logged(run, "valid_scaled_loss")[-1] == pytest.approx(scaled.mean(), rel=1e-4)


def test_padding_is_left_out_of_the_targets_scaling_and_stays_zero(folder, random):
    x, y, lengths = random.normal(size=(30, 5, 2)).astype("f4"), random.normal(900, 50, (30, 5)), np.arange(30) % 6
    valid = np.arange(5) < lengths[:, None]
    y[~valid] = -1e6
    run = folder.train({"train": folder.save(input=x, target=y, length=lengths), "standardize": True}, mlp(1), "mse")
    assert float(fitted(run)["target_mean"][0]) == pytest.approx(y[valid].mean())
    assert float(fitted(run)["target_deviation"][0]) == pytest.approx(y[valid].std())
    got = folder.predict(run, "--input", "input.npy", "--length", "length.npy")[..., 0]
    assert (got[~valid] == 0).all() and abs(got[valid].mean() - 900) < 30
    assert_matches(folder, run, exported(folder, run), {"input": x[:1], "length": lengths[:1]})


def test_targets_stay_within_the_last_layers_reach(folder, random):
    x = random.uniform(size=(200, 1))

    def data(target):
        return {"train": folder.save(input=x, target=target), "valid": 0.2, "standardize": True}

    shares = folder.train(data(0.2 + 0.6 * x), [*mlp(1), "sigmoid"], "mse", lr=1, epochs=40)
    assert folder.evaluate(shares)["r2"] > 0.95
    prices = folder.train(data(1e5 * (1 + x)), [*mlp(1), "silu"], "mse", epochs=40)
    assert folder.evaluate(prices)["r2"] > 0.95
    folder.write_job(data(255 * x), [*mlp(1), "sigmoid", "dropout"], "mse")
    folder.refuses(["check", "job.yaml"], "target.npy", "ends in sigmoid")


@pytest.mark.parametrize("unit", [1e-30, 1e-9, 1e6])
def test_weights_in_another_unit_give_the_same_run(folder, random, unit):
    x, weights = random.normal(size=(90, 3)), random.uniform(-0.2, 2, 90)

    def train(scaled, loss="sigmoid_cross_entropy", **options):
        given = folder.save(input=x, target=x[:, 0] > 0, weight=scaled)
        return folder.train({"train": given, "valid": given}, mlp(1), loss, clip_norm=0.5, log_every=1, **options)

    want = train(weights / np.abs(weights).mean(), {"sigmoid_cross_entropy": {"normalize": "count"}})
    run = train(weights * unit, ranks=2)
    assert_same_model(run, want, 1e-6)
    for key in ("loss", "gradient_norm", "valid_loss"):
        np.testing.assert_allclose(logged(run, key), logged(want, key), rtol=1e-5)
    figures = folder.evaluate(run)
    assert figures["job_loss"] == pytest.approx(logged(want, "valid_loss")[-1], rel=1e-5)
    assert np.sum(figures["confusion"]) == pytest.approx(weights.sum() * unit, rel=1e-5, abs=0)


@pytest.mark.parametrize(("weight", "word"), [(0, "are zero"), (-1, "are negative")])
def test_a_set_needs_a_positive_weight(folder, weight, word):
    good = folder.save(input=np.arange(8), target=np.arange(8) % 2)
    bad = good | folder.save(weight=np.full(8, weight))
    folder.refuses_data({"train": bad}, "weight.npy", word)
    folder.refuses_data({"train": good, "valid": bad}, "weight.npy", word)
    words = ["--input", "input.npy", "--target", "target.npy", "--weight", "weight.npy"]
    folder.refuses(["eval", folder.train({"train": good}), *words], "weight.npy", word)


def test_balance_also_balances_the_validation_loss(folder, random):
    def events(name, share):
        y = random.uniform(size=200) < share
        x, w = random.normal(y, 1), random.uniform(0.5, 1.5, 200)
        np.savez(folder / f"{name}.npz", x=x, y=y, w=w / w.mean())
        return {"file": f"{name}.npz", "target": "y", "weight": "w"}

    run = folder.train({"train": events("train", 0.1), "valid": events("valid", 0.25), "balance": True})
    valid = np.load(folder / "valid.npz")
    logits = folder.predict(run, "--input", "valid.npz")[:, 0]
    terms = np.logaddexp(0, logits) - logits * valid["y"]
    want = np.mean([np.average(terms, weights=valid["w"] * (valid["y"] == label)) for label in (0, 1)])
    assert logged(run, "valid_loss")[-1] == pytest.approx(want, rel=1e-5)
    figures = folder.evaluate(run)
    assert figures["job_loss"] == pytest.approx(want, rel=1e-5)
    assert figures["loss"] == pytest.approx(np.average(terms, weights=valid["w"]), rel=1e-5)


@pytest.mark.parametrize("name", REGRESSIONS)
def test_time_stamps_as_targets_keep_their_differences(folder, random, name):
    shape, target_shape, axis, model = REGRESSIONS[name]
    given, y = {"input": random.normal(size=(40, *shape)).astype("f4")}, random.normal(size=(40, *target_shape))
    start = 1.7e9 if axis is None else np.array([1.7e9, -5]).reshape(2, *[1] * (y.ndim - 2))
    words, counts = ["--input", "input.npy"], True
    if name == "a value for each step":
        given["length"] = random.integers(0, 5, 40)
        words, counts = [*words, "--length", "length.npy"], np.arange(4) < given["length"][:, None]
    plain, run = (folder.train({"train": folder.save(**given, target=target), "standardize": True}, model, "mse")
                  for target in (y, y + start))
    want = folder.predict(plain, *words).reshape(y.shape).astype("f8") + start * counts
    for got in (folder.predict(run, *words, ranks=2), exported(folder, run).run(None, given)[0]):
        np.testing.assert_allclose(got.reshape(y.shape), want, rtol=0, atol=1e-4)
