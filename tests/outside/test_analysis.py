"""Working points, the test for overtraining and the ranking against scikit-learn and SciPy; the report; compare."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from safetensors.numpy import load_file
from scipy import stats
from scipy.special import expit, logsumexp
from sklearn import metrics
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression

from conftest import mlp
from test_results import Page, lines_of

SOFTMAX = "softmax_cross_entropy"


def dense(units):
    return {"dense": {"units": units}}


def save_set(folder, name, **arrays):
    np.savez(folder / f"{name}.npz", **arrays)
    return {"file": f"{name}.npz", **{role: role for role in arrays}}


def against_the_rest(logits, index):
    return logits[:, index] - logsumexp(np.delete(logits, index, 1), 1)


def assert_working_point(point, is_signal, scores, weights):
    false, true, cuts = metrics.roc_curve(is_signal, scores, sample_weight=weights, drop_intermediate=False)
    at = np.argmax(true >= point["efficiency"])
    assert [point[key] for key in ("signal_efficiency", "background_efficiency", "cut", "cut_log_odds")] == approx(
        [true[at], false[at], expit(cuts[at]), cuts[at]], abs=1e-5)
    assert point["rejection"] == (approx(1 / false[at]) if false[at] else None)


def test_working_points_of_any_pair(folder, random):
    y = random.integers(0, 3, 600)
    x, w = np.round(random.normal(size=(600, 3)) + np.eye(3)[y]), random.integers(1, 5, 600)  # scores tie
    data = save_set(folder, "all", input=x, target=np.array(["b", "c", "light"])[y], weight=w)
    run = folder.train({"train": data, "valid": data}, mlp(3), SOFTMAX)
    logits = folder.predict(run, "--input", "all.npz").astype("f8")
    usual = folder.evaluate(run)["working_points"]
    chosen = folder.evaluate(run, "--signal", "c", "--efficiency", "0.01,0.77", "--efficiency", "1")["working_points"]
    assert len(usual) == 6 * 4
    assert [(point["background"], point["efficiency"]) for point in chosen] == [
        (background, efficiency) for background in ("b", "light", None) for efficiency in (0.01, 0.77, 1)]
    index = ["b", "c", "light"].index
    for point in usual + chosen:
        signal, other = index(point["signal"]), point["background"]
        rows = np.isin(y, [signal, index(other)]) if other else y >= 0
        scores = logits[:, signal] - logits[:, index(other)] if other else against_the_rest(logits, signal)
        assert_working_point(point, y[rows] == signal, scores[rows], w[rows])
    assert re.search(r"\nlight +b +0\.6 ", folder.run("eval", run, "--signal", "light", "--background", "b",
                                                     "--efficiency", "0.6"))
    folder.refuses(["eval", run, "--signal", "tau"], "'b', 'c', 'light'")
    folder.refuses(["eval", run, "--signal", "b", "--background", "b"], "two different")
    folder.refuses(["eval", run, "--efficiency", "70"], "up to 1")


def test_a_class_named_signal_is_the_signal(folder, random):
    y = random.integers(0, 2, 400)
    data = save_set(folder, "all", input=random.normal(y[:, None], size=(400, 2)),
                    target=np.array(["signal", "top"])[y])
    run = folder.train({"train": data, "valid": data})
    logit = folder.predict(run, "--input", "all.npz")[:, 0]
    for point in folder.evaluate(run)["working_points"]:
        assert (point["signal"], point["background"]) == ("signal", "top")
        assert_working_point(point, y == 0, -logit, None)
        share = point["background_efficiency"]
        assert point["uncertainty"] == approx(stats.bernoulli(share).std() / y.sum() ** 0.5 / share**2)


# SciPy has one method up to 10,000 rows, and others beyond.
@pytest.mark.parametrize("sizes", [[(300, 7), (90, 90), (40, 211)], [(10_001, 3), (10_500, 900), (11_000, 4_000)]])
def test_overtraining_as_in_scipy(folder, random, sizes):
    labels = [np.repeat(np.arange(3), counts) for counts in np.transpose(sizes)]
    train, valid = (save_set(folder, name, input=np.round(random.normal(y, size=(2, len(y))).T, 1), target=y)
                    for name, y in zip(["train", "valid"], labels, strict=True))
    run = folder.train({"train": train, "valid": valid}, [dense(3)], SOFTMAX, steps=2, batch=2048)
    logits = [folder.predict(run, "--input", name).astype("f8") for name in ("train.npz", "valid.npz")]
    tests = folder.evaluate(run, "--overtraining")["overtraining"]
    assert [(test["training_size"], test["size"]) for test in tests] == sizes
    for index, test in enumerate(tests):
        expected = stats.ks_2samp(*(against_the_rest(all, index)[y == index]
                                    for all, y in zip(logits, labels, strict=True)))
        assert test["statistic"] == approx(expected.statistic, abs=1e-12)
        assert test["p_value"] == approx(expected.pvalue, abs=1e-5)


def test_overtraining_with_weights(folder, random):
    sets = [{"input": random.normal(size=(count, 2)), "target": np.arange(count) % 2,
             "weight": random.choice([-1.0, 1, 2, 3], count)} for count in (500, 300)]
    run = folder.train({"train": save_set(folder, "train", **sets[0]), "valid": save_set(folder, "valid", **sets[1])})
    scores = [folder.predict(run, "--input", name)[1::2, 0] for name in ("train.npz", "valid.npz")]
    weights = [one["weight"][1::2] for one in sets]
    below = [(one <= np.concatenate(scores)[:, None]) @ w / w.sum() for one, w in zip(scores, weights, strict=True)]
    distance, sizes = np.abs(below[0] - below[1]).max(), [w.sum() ** 2 / (w @ w) for w in weights]
    test = folder.evaluate(run, "--overtraining", ranks=2)["overtraining"][1]
    assert [test["statistic"], test["training_size"], test["size"]] == approx([distance, *sizes])
    assert test["p_value"] == approx(stats.kstwo.sf(distance, round(np.prod(sizes) / sum(sizes))), abs=0.05)
    assert f"{distance:.4f}\n{test['p_value']:.3g}" in Page((run / "report.html").read_text()).text


def test_ranking_as_in_scikit_learn(folder, random):
    table = pd.DataFrame({"noise": random.normal(size=2000), "colour": random.choice(["red", "tan", "sky"], 2000),
                          "<i>mass": random.normal(9000, 100, 2000)})
    y = random.random(2000) < expit((table["<i>mass"] - 9000) / 50 + 2 * (table.colour == "red"))
    table.assign(y=y.astype(int)).to_csv(folder / "all.csv", index=False)
    data = {"file": "all.csv", "target": "y"}
    run = folder.train({"train": data, "valid": data, "standardize": True}, [dense(1)], lr=0.5, batch=250)
    weights = load_file(run / "model.safetensors")

    def score(_, rows, truth):
        scaled = rows[["noise", "<i>mass"]]
        scaled = (scaled - scaled.mean()) / scaled.std(ddof=0)
        x = np.column_stack([scaled.noise, pd.get_dummies(rows.colour), scaled["<i>mass"]]).astype("f8")
        return -metrics.log_loss(truth, expit(x @ weights["0.weight"][0] + weights["0.bias"]))

    expected = permutation_importance(LogisticRegression(), table, y, scoring=score, n_repeats=10, random_state=0)
    ranking = folder.evaluate(run, "--ranking")["ranking"]
    rises = {feature["name"]: feature["rise"] for feature in ranking["features"]}
    assert list(rises) == ["<i>mass", "colour", "noise"]
    assert ranking["loss"] == approx(-score(None, table, y), abs=1e-5)
    for name, mean, spread in zip(table, expected.importances_mean, expected.importances_std, strict=True):
        assert rises[name] == approx(mean, abs=3 * spread)
    on_three = folder.evaluate(run, "--ranking", ranks=3)["ranking"]["features"]
    assert [feature["rise"] for feature in on_three] == approx(list(rises.values()), abs=1e-6)
    page = Page((run / "report.html").read_text())
    assert "i" not in page.tags
    assert f"<i>mass\n{rises['<i>mass']:.4g}\n" in page.text
    assert "\nsky\ntan\n" in page.text and re.search(r"\n9000\n", page.text)  # the distributions' axes


def test_named_heads_and_inputs(folder, random):
    count, jet, tracks = random.integers(0, 6, 300), random.normal(size=(300, 2)), random.normal(size=(300, 5, 2))
    valid = np.arange(5) < count[:, None]
    tracks[~valid] = np.nan
    flavour, origin = np.where(jet[:, 0] > 0, "b", "light"), (tracks[..., 1] > 0).astype(int)
    np.savez(folder / "jets.npz", pt=jet[:, 0], eta=jet[:, 1], tracks=tracks, count=count, flavour=flavour,
             origin=origin, energy=5000 + 100 * jet[:, 1])
    heads = ["flavour", "origin", "energy"]
    data = {"file": "jets.npz", "inputs": {"jet": ["pt", "eta"], "tracks": "tracks"}, "lengths": {"tracks": "count"},
            "targets": {head: head for head in heads}}
    model = {head: {"from": source, "layers": [dense(units)]}
             for head, source, units in zip(heads, ["jet", "tracks", "jet"], [2, 2, 1], strict=True)}
    run = folder.train({"train": data, "valid": data, "standardize": True}, model,
                       {"flavour": SOFTMAX, "origin": SOFTMAX, "energy": "mse"})
    folder.run("predict", run, "--input", "jets.npz", "--output", "out.npz")
    out, result = np.load(folder / "out.npz"), folder.evaluate(run, "--ranking", ranks=2)
    assert result["heads"]["flavour"]["classes"] == ["b", "light"]
    for head, truth, logits in [("flavour", flavour == "light", out["flavour"]),
                                ("origin", origin[valid], out["origin"][valid])]:
        assert result["heads"][head]["confusion"] == metrics.confusion_matrix(truth, logits.argmax(1)).tolist()
        assert_working_point(result["heads"][head]["working_points"][1], truth, logits @ [-1.0, 1], None)
    assert result["heads"]["energy"]["r2"] == approx(metrics.r2_score(5000 + 100 * jet[:, 1], out["energy"]), abs=1e-5)
    assert result["loss"] == approx(sum(head["loss"] for head in result["heads"].values()))
    matters = {feature["name"]: {head for head, rise in feature["heads"].items() if rise > 0.2}
               for feature in result["ranking"]["features"]}
    assert matters == {"pt": {"flavour"}, "eta": {"energy"}, "jet (all)": {"flavour", "energy"}, "tracks[0]": set(),
                       "tracks[1]": {"origin"}, "tracks (all)": {"origin"}}
    assert re.findall(r"head +(\w+)", folder.run("eval", run)) == list(result["heads"])
    text = Page((run / "report.html").read_text()).text
    assert all(f"Results for {head}" in text for head in heads)
    assert "\n5000\n" in text[text.index("Predicted against true"):]


def test_the_loss_is_the_mean_since_the_last_line(folder, random):
    data = {"train": folder.save(input=random.normal(size=(50, 3)), target=np.arange(50) % 2), "valid": 0.2}
    each = np.array(lines_of(folder.train(data, steps=12, log_every=1), "loss"))[:, 1]
    run, sizes = folder.train(data, steps=12, log_every=5, checkpoint_every=7), np.resize([32, 8], 12)
    assert lines_of(run, "loss") == [(end, approx(np.average(each[start:end], weights=sizes[start:end])))
                                     for start, end in [(0, 5), (5, 10), (10, 12)]]
    unbroken = (run / "metrics.jsonl").read_text()
    max((run / "checkpoints").iterdir()).unlink()
    folder.run("train", "job.yaml", "--out", run)
    assert (run / "metrics.jsonl").read_text() == unbroken
    best = min(lines_of(run, "valid_loss"), key=lambda line: line[1])[0]
    assert f"best: epoch {best // 2}\n" in Page((run / "report.html").read_text()).text


def test_compare(folder, random):
    data = {"train": folder.save(input=random.normal(size=(50, 3)), target=np.arange(50) % 2), "valid": 0.4}
    one = folder.train(data, epochs=4, lr=1e-1)
    other = folder.train(data, [dense(4), "tanh", dense(1)], epochs=4, lr=3,
                         early_stop={"patience": 9, "metric": "valid_auc"})
    for name in ("model.safetensors", "report.html"):  # as if it were still running
        (other / name).unlink()
    with (other / "metrics.jsonl").open("a") as log:
        log.write('{"step": 5, "epo')

    def compare(*runs):
        return json.loads(folder.run("compare", *runs, "--json"))["runs"]

    first, second = compare(one, other)
    assert second["settings"] == {"model.0.units": "4", "optimizer.lr": "3", "train.early_stop.metric": "valid_auc",
                                  "train.early_stop.patience": "9"}
    assert list(first["settings"].values()) == ["8", "0.1", None, None]
    assert [first["finished"], second["finished"], second["steps"]] == [True, False, 4]
    step, loss = min(lines_of(one, "valid_loss"), key=lambda line: line[1])
    assert (first["metrics"]["best_step"], first["metrics"]["valid_loss"]) == (step, loss)
    aucs = re.findall(r'"valid_auc": ([\d.]+)', (other / "metrics.jsonl").read_text())
    assert second["metrics"]["valid_auc"] == max(map(float, aucs))
    assert re.search(r"optimizer.lr +0.1 +3\n", folder.run("compare", one.name, other.name))

    released = shutil.copytree(Path(__file__).parent / "format-1/prices/run", folder / "released")
    assert compare(one, released)[1]["settings"]["loss"] == "mse"
    (other / "job.yaml").unlink()  # which a run made in C++ lacks
    assert [run["settings"]["optimizer.lr"] for run in compare(one, other)] == ["0.1", "3"]
    folder.refuses(["compare", one, "."], "not the folder of a run")
