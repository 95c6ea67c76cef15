"""Named inputs, blocks and heads, against the same model in NumPy and its finite differences."""

import copy
import json

import h5py
import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file, save_file
from scipy.special import log_softmax, softmax
from sklearn.metrics import roc_auc_score

from conftest import assert_same_model, fitted

EXAMPLES, STEPS = 23, 12


def dense(units):
    return {"dense": {"units": units}}


ROLES = {"file": "jets.npz", "inputs": {"jet": "jet", "tracks": "tracks"}, "lengths": {"tracks": "count"},
         "targets": {"flavour": "flavour", "origin": "origin", "energy": "energy"},
         "weight": "w", "weights": {"origin": "track_w"}}
MODEL = {"encoded": {"from": ["tracks", "jet"], "layers": [dense(5), "tanh"]},
         "pooled": {"from": "encoded", "layers": ["sequence_mean"]},
         "gated": {"from": ["encoded", "pooled"], "join": "product"},
         "flavour": {"from": "pooled", "layers": [dense(2)]},
         "origin": {"from": ["gated", "encoded", "pooled"], "join": "sum", "layers": [dense(3)]},
         "energy": {"from": ["pooled", "jet"], "layers": [dense(2)]}}
LOSS = {"flavour": {"softmax_cross_entropy": {"normalize": "weight"}},
        "origin": {"softmax_cross_entropy": {"ignore": -1, "scale": 0.5}},
        "energy": {"mse": {"normalize": "count", "scale": 0.2}}}
SHAPES = {"encoded": (5, 7), "flavour": (2, 5), "origin": (3, 5), "energy": (2, 8)}


@pytest.fixture
def jets(folder, random):
    count = random.integers(0, STEPS - 1, EXAMPLES)
    valid = np.arange(STEPS) < count[:, None]
    arrays = {"jet": random.normal(size=(EXAMPLES, 3)), "count": count, "w": 40 * random.uniform(0.1, 1, EXAMPLES),
              "tracks": np.where(valid[..., None], random.normal(size=(EXAMPLES, STEPS, 4)), np.nan),
              "track_w": np.where(valid, random.uniform(1, 9, valid.shape), np.nan),
              "flavour": random.integers(2, size=EXAMPLES), "energy": random.normal(size=(EXAMPLES, 2)),
              "origin": np.where(valid, random.integers(-1, 3, valid.shape), 99)}
    np.savez(folder / "jets.npz", **arrays)
    return arrays | {"valid": valid}


@pytest.fixture
def start(folder, random):
    tensors = {f"{name}.0.{kind}": (0.5 * random.normal(size=size)).astype(np.float32)
               for name, shape in SHAPES.items() for kind, size in [("weight", shape), ("bias", shape[0])]}
    save_file(tensors, folder / "init.safetensors")
    return {name: tensor.astype(float) for name, tensor in tensors.items()}


def outputs_of(weights, jets):
    def layer(name, x):
        return x @ weights[f"{name}.0.weight"].T + weights[f"{name}.0.bias"]

    beside = np.concatenate([np.nan_to_num(jets["tracks"]), jets["jet"][:, None].repeat(STEPS, 1)], -1)
    encoded = np.tanh(layer("encoded", beside))
    pooled = (encoded * jets["valid"][..., None]).sum(1) / np.maximum(jets["count"], 1)[:, None]
    return {"flavour": layer("flavour", pooled), "energy": layer("energy", np.hstack([pooled, jets["jet"]])),
            "origin": layer("origin", encoded * pooled[:, None] + encoded + pooled[:, None])}


def losses_of(weights, jets):
    out, w = outputs_of(weights, jets), jets["w"]
    counted = jets["valid"] & (jets["origin"] >= 0)
    track_w = jets["track_w"][counted] / np.nanmean(jets["track_w"])
    origin = -log_softmax(out["origin"][counted], -1)[np.arange(counted.sum()), jets["origin"][counted]]
    return {"flavour": -(w * log_softmax(out["flavour"], -1)[np.arange(EXAMPLES), jets["flavour"]]).sum() / w.sum(),
            "origin": (track_w * origin).mean(), "energy": (w[:, None] * (out["energy"] - jets["energy"]) ** 2).mean()}


def loss_of(weights, jets):
    each = losses_of(weights, jets)
    return each["flavour"] + 0.5 * each["origin"] + 0.2 * each["energy"]


def slope(weights, jets, name):
    slopes = np.zeros_like(weights[name])
    for index in np.ndindex(slopes.shape):
        nudge = np.zeros_like(slopes)
        nudge[index] = 1e-6
        up, down = (loss_of(weights | {name: weights[name] + sign * nudge}, jets) for sign in (1, -1))
        slopes[index] = (up - down) / 2e-6
    return slopes


def records(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(("ranks", "how"), [(1, {}), (3, {}), (1, {"micro_batch": 5}),
                                            (2, {"micro_batch": 4, "stream_data": True})])
def test_each_head_has_its_own_divisor_over_the_whole_batch(folder, jets, start, ranks, how):
    run = folder.train({"train": ROLES, "valid": "jets.npz"}, MODEL, LOSS, lr=0.01, ranks=ranks, steps=1,
                       init="init.safetensors", **how)
    trained = load_file(run / "model.safetensors")
    for name in start:
        np.testing.assert_allclose((start[name] - trained[name]) / 0.01, slope(start, jets, name), atol=1e-4, rtol=1e-4)
    step, scored = records(run)
    assert step["loss"] == pytest.approx(loss_of(start, jets), rel=1e-5)
    assert scored["valid_loss"] == pytest.approx(loss_of(trained, jets), rel=1e-5)
    for head, loss in losses_of(trained, jets).items():
        assert scored[f"valid_{head}_loss"] == pytest.approx(loss, rel=1e-5)
    out = outputs_of(trained, jets)
    area = roc_auc_score(jets["flavour"], softmax(out["flavour"], -1)[:, 1], sample_weight=jets["w"])
    assert scored["valid_flavour_auc"] == pytest.approx(area, rel=1e-5)
    counted = jets["valid"] & (jets["origin"] >= 0)
    area = np.mean([roc_auc_score(jets["origin"][counted] == k, softmax(out["origin"][counted], -1)[:, k],
                                  sample_weight=jets["track_w"][counted]) for k in range(3)])
    assert scored["valid_origin_auc"] == pytest.approx(area, rel=1e-5)


@pytest.mark.usefixtures("jets")
def test_short_batches_and_a_resumed_run_agree_on_any_ranks(folder):
    data = {"train": ROLES, "valid": 0.2, "standardize": True}
    options = {"lr": 0.01, "batch": 4, "early_stop": {"patience": 9, "metric": "valid_flavour_auc"}}
    whole = folder.train(data, MODEL, LOSS, epochs=4, **options)
    parted = folder.train(data, MODEL, LOSS, steps=7, ranks=3, micro_batch=1, **options)
    folder.write_job(data, MODEL, LOSS, epochs=4, micro_batch=1, stream_data=True, **options)
    folder.run("train", "job.yaml", "--out", parted, ranks=2)
    assert_same_model(whole, parted, 1e-5)
    folder.refuses(["train", "job.yaml", "--out", parted, "--set", "loss.origin.softmax_cross_entropy.scale=1"],
                   "loss.origin.scale is 1 here")


def test_each_input_and_head_is_scaled_by_itself_and_fine_tuning_inherits_that(folder, jets):
    run = folder.train({"train": ROLES, "standardize": True}, MODEL, LOSS, lr=0.01)
    known = fitted(run)
    np.testing.assert_allclose(np.array(known["inputs"]["tracks"]["mean"], float), np.nanmean(jets["tracks"], (0, 1)))
    np.testing.assert_allclose(np.array(known["inputs"]["jet"]["deviation"], float), jets["jet"].std(0))
    np.testing.assert_allclose(np.array(known["heads"]["energy"]["target_mean"], float), jets["energy"].mean(0))

    np.savez(folder / "other.npz", **jets | {"jet": jets["jet"] + 5, "energy": jets["energy"] + 5})
    other = {"train": ROLES | {"file": "other.npz"}, "standardize": True}
    for fresh, shift in [({}, 0), ({"fresh": ["energy.*"]}, 5)]:
        tuned = fitted(folder.train(other, MODEL, LOSS, lr=0.01, init=str(run), **fresh))
        assert tuned["inputs"]["jet"]["mean"] == known["inputs"]["jet"]["mean"]
        means = np.array(tuned["heads"]["energy"]["target_mean"], float)
        np.testing.assert_allclose(means, jets["energy"].mean(0) + shift)


@pytest.mark.parametrize(("sources", "is_scaled"), [(["bounded"], False), (["free", "bounded"], True)])
def test_targets_are_scaled_only_if_the_output_can_follow(folder, random, sources, is_scaled):
    data = folder.save(input=random.normal(size=(20, 3, 2)), target=random.random(20))
    model = {"free": {"from": "input", "layers": [dense(1)]}, "bounded": {"from": "free", "layers": ["sigmoid"]},
             "y": {"from": sources, "join": "sum", "layers": ["sequence_mean"]}}
    assert ("target_mean" in fitted(folder.train({"train": data, "standardize": True}, model, "mse"))) == is_scaled


def test_gaps_are_filled_beside_tokens(folder, random):
    x, roles = random.normal(size=(20, 2)), {"file": "x.npz", "inputs": {"x": "x", "ids": "ids"}, "target": "y"}
    rest = {"ids": random.integers(5, size=(20, 3)), "y": np.arange(20) % 2}
    model = {"words": {"from": "ids", "layers": [{"embedding": {"vocab": 5, "units": 2}}, "sequence_mean"]},
             "y": {"from": ["words", "x"], "layers": [dense(1)]}}
    x[0, 0] = x[1:, 0].mean()
    np.savez(folder / "x.npz", x=x, **rest)
    whole = folder.train({"train": roles}, model)
    x[0, 0] = np.nan
    np.savez(folder / "x.npz", x=x, **rest)
    assert_same_model(whole, folder.train({"train": roles, "missing": "mean"}, model), 1e-6)


def test_a_group_gives_no_target_to_its_input(folder, jets):
    with h5py.File(folder / "jets.h5", "w") as file:
        file["jets"] = np.rec.fromarrays([*jets["jet"].T, jets["flavour"]], names="pt,eta,mass,flavour")
        file["tracks"] = np.rec.fromarrays([*np.moveaxis(jets["tracks"], -1, 0), jets["origin"], jets["valid"]],
                                           names="a,b,c,d,origin,valid")
    roles = {"file": "jets.h5", "inputs": {"jet": "jets", "tracks": "tracks"},
             "targets": {"flavour": "jets/flavour", "origin": "tracks/origin"}}
    model = {name: block for name, block in MODEL.items() if name != "energy"}
    loss = {name: LOSS[name] for name in roles["targets"]}
    run = folder.train({"train": roles}, model, loss)
    assert fitted(run)["inputs"]["jet"]["features"] == ["jets/pt", "jets/eta", "jets/mass"]
    plain = {key: ROLES[key] for key in ["file", "inputs", "lengths"]} | {"targets": {name: name for name in loss}}
    assert_same_model(run, folder.train({"train": plain}, model, loss))


@pytest.mark.parametrize("names_input", [False, True])
@pytest.mark.parametrize("names_target", [False, True])
@pytest.mark.usefixtures("jets")
def test_the_short_form_is_a_graph_of_one_block(folder, names_input, names_target):
    layers, loss = [dense(4), "tanh", dense(2)], "softmax_cross_entropy"
    short = {"file": "jets.npz", "input": "jet", "target": "flavour", "weight": "w"}
    first = load_file(folder.train({"train": short}, layers, loss, lr=0) / "model.safetensors")
    save_file({f"y.{name}": tensor for name, tensor in first.items()}, folder / "init.safetensors")
    expected = load_file(folder.train({"train": short}, layers, loss) / "model.safetensors")
    roles = {"file": "jets.npz", "weight": "w", **({"inputs": {"x": "jet"}} if names_input else {"input": "jet"}),
             **({"targets": {"y": "flavour"}} if names_target else {"target": "flavour"})}
    model = {"y": {"from": "x" if names_input else "input", "layers": layers}}
    trained = load_file(folder.train({"train": roles}, model, loss, init="init.safetensors") / "model.safetensors")
    for name, tensor in expected.items():
        np.testing.assert_array_equal(trained[f"y.{name}"], tensor)


@pytest.mark.usefixtures("jets")
@pytest.mark.parametrize(("block", "change", "problem"), [
    ("pooled", {"from": "encode"}, "neither an input nor a block"),
    ("encoded", {"from": ["tracks", "jet", "pooled"]}, "cycle: encoded, which takes pooled, which takes encoded"),
    ("spare", {"from": "pooled"}, "no block takes this one"),
    ("gated", {"from": ["encoded", "jet"]}, "'encoded' of shape [12, 5] cannot be joined with 'jet' of shape [3]"),
    ("jet", {"from": "pooled"}, "an input has this name too"),
    ("flavour", {"layers": ["global_avg_pool"]}, "layer flavour.0 (global_avg_pool)"),
])
def test_a_bad_graph_is_refused_with_its_line(folder, block, change, problem):
    model = copy.deepcopy(MODEL)
    model[block] = model.get(block, {}) | change
    job = {"data": {"train": ROLES}, "model": model, "loss": LOSS, "optimizer": "sgd",
           "train": {"batch": 8, "steps": 1}}
    lines = yaml.safe_dump(job, sort_keys=False).splitlines()
    (folder / "job.yaml").write_text("\n".join(lines))
    folder.refuses(["train", "job.yaml", "--out", "run"], problem,
                   f"job.yaml, line {lines.index(f'  {block}:') + 1}: model.{block}:")
    assert not (folder / "run").exists()


@pytest.mark.usefixtures("jets")
@pytest.mark.parametrize(("roles", "loss", "problem"), [
    ({}, "mse", "give each its own loss"),
    ({}, LOSS | {"flavor": "mse"}, "did you mean 'flavour'"),
    ({"targets": {"flavour": "flavour", "origin": "origin"}}, LOSS, "nothing for the head 'energy'"),
    ({"inputs": ROLES["inputs"] | {"more": "jet"}}, LOSS, "no block takes the input 'more'"),
    ({"lengths": {"track": "count"}}, LOSS, "did you mean 'tracks'"),
    ({"weight": "track_w"}, LOSS, "give each head its own under `weights`"),
])
def test_names_that_do_not_match_are_refused(folder, roles, loss, problem):
    folder.write_job({"train": ROLES | roles}, MODEL, loss)
    folder.refuses(["check", "job.yaml"], problem)
