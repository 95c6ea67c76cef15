"""data.folds: no score comes from a model that saw its row."""

import json
import shutil
import signal
import subprocess

import numpy as np
import pandas as pd
import pytest
import yaml
from safetensors.numpy import load_file
from scipy.special import expit
from sklearn.metrics import accuracy_score, log_loss, mean_absolute_error, r2_score, roc_auc_score

from conftest import DEVICE, PROGRAM, Folder, assert_same_model, csv_text, fitted, mlp

ROWS, COUNT = 240, 3
DATA = {"train": {"file": "events.csv", "target": "kind", "weight": "w"}, "folds": {"count": COUNT, "by": "event"}}
WATCHED = {"epochs": 3, "early_stop": {"patience": 5}}


def events():
    """Four rows for each event, whose numbers are too long for float32."""
    random = np.random.default_rng(2)
    x, y = random.normal(size=(2, ROWS)).round(4)
    return pd.DataFrame({
        "event": random.permutation(2**40 + np.arange(ROWS) // 4), "x": 5 * x + 3, "y": y,
        "w": random.uniform(1, 3, ROWS).round(2), "kind": np.where(x + random.normal(size=ROWS) > 0, "s", "b"),
    })


def scores_of(folder, run, file, *words, ranks=1):
    folder.run("predict", run, "--input", file, "--output", "out.csv", "--fold", *words, ranks=ranks)
    return pd.read_csv(folder / "out.csv")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("folds"))
    events().to_csv(folder / "events.csv", index=False)
    return folder, folder.train({**DATA, "valid": 0.25, "balance": True}, **WATCHED)


def test_each_row_gets_the_model_of_its_fold(trained):
    (folder, run), table = trained, events()
    scores = scores_of(folder, run, "events.csv", "--probabilities", "--keep", "event", ranks=2)
    assert list(scores) == ["event", "s", "fold"]
    assert scores.fold.tolist() == (table.event % COUNT).tolist()
    for fold in range(COUNT):
        known, tensors = fitted(run / f"fold-{fold}"), load_file(run / f"fold-{fold}/best.safetensors")
        assert known["features"] == ["x", "y"]
        x = (table[["x", "y"]].values - np.float64(known["mean"])) / np.float64(known["deviation"])
        logits = np.tanh(x @ tensors["0.weight"].T + tensors["0.bias"]) @ tensors["2.weight"].T + tensors["2.bias"]
        np.testing.assert_allclose(scores.s[scores.fold == fold], expit(logits[scores.fold == fold, 0]), atol=1e-6)


def test_a_model_does_not_depend_on_the_rows_that_it_scores(trained, folder):
    """Scaling, class weights, early stopping and the best weights would all show the change."""
    run, table = trained[1], events()
    held = table.event % COUNT == 1
    table.loc[held, ["x", "y", "w"]] *= 50
    table.loc[held, "kind"] = "s"
    table.to_csv(folder / "events.csv", index=False)
    other = folder.train({**DATA, "valid": 0.25, "balance": True}, **WATCHED)
    for fold in range(COUNT):
        files = [[(one / f"fold-{fold}/{name}.safetensors").read_bytes() for one in (run, other)]
                 for name in ("best", "model")]
        assert [first == second for first, second in files] == [fold == 1] * 2
    logs = [(one / "fold-1/metrics.jsonl").read_text().splitlines()[:-1] for one in (run, other)]
    assert logs[0] == logs[1] and "valid_loss" in logs[0][-1]


def test_the_figures_are_over_all_rows(trained):
    (folder, run), table = trained, events()
    scores, truth = scores_of(folder, run, "events.csv", "--probabilities"), table.kind == "s"
    figures = folder.evaluate(run, ranks=3)
    assert (figures["set"], figures["examples"]) == ("out-of-fold", ROWS)
    assert figures["auc"] == pytest.approx(roc_auc_score(truth, scores.s, sample_weight=table.w), abs=1e-6)
    assert figures["loss"] == pytest.approx(log_loss(truth, scores.s, sample_weight=table.w), abs=1e-6)
    assert figures["accuracy"] == pytest.approx(accuracy_score(truth, scores.s > 0.5, sample_weight=table.w), abs=1e-6)
    logged = json.loads((run / "metrics.jsonl").read_text())
    assert (logged["test_auc"], logged["test_loss"]) == pytest.approx((figures["auc"], figures["job_loss"]), abs=1e-6)
    assert "out-of-fold" in (run / "report.html").read_text()

    held = scores.fold == 2
    expected = roc_auc_score(truth[held], scores.s[held], sample_weight=table.w[held])
    assert folder.evaluate(run / "fold-2")["auc"] == pytest.approx(expected, abs=1e-6)
    table[held].to_csv(folder / "part.csv", index=False)
    assert folder.evaluate(run, "--input", "part.csv")["auc"] == pytest.approx(expected, abs=1e-6)


def test_check_and_export_cover_the_folds(trained):
    folder, run = trained
    assert "80, 80, 80" in folder.run("check", "job.yaml")
    folder.run("export", run, "tagger.onnx")
    folder.run("export", run / "fold-1", "one.onnx")
    models = [(folder / f"tagger-fold-{fold}.onnx").read_bytes() for fold in range(COUNT)]
    assert [model == (folder / "one.onnx").read_bytes() for model in models] == [False, True, False]


def test_noise_that_a_model_learns_by_heart_scores_as_noise(folder, random):
    """Without `by`, in a table that has no header, is sorted by class and has each row twice."""
    rows = [[*row, "gh"[i >= 100]] for i, row in enumerate(random.normal(size=(200, 12)).round(3)) for _ in range(2)]
    (folder / "rows.data").write_text(csv_text(rows))
    model = [{"dense": {"units": 64}}, "relu", {"dense": {"units": 1}}]
    run = folder.train({"train": {"file": "rows.data", "target": 12}, "folds": {"count": 2}}, model, lr=1, steps=400)
    assert folder.evaluate(run / "fold-0", "--input", "rows.data")["auc"] > 0.75
    assert folder.evaluate(run)["auc"] < 0.62
    scores, some = scores_of(folder, run, "rows.data"), random.permutation(400)[:90]
    assert scores.fold[::2].tolist() == scores.fold[1::2].tolist()
    np.save(folder / "some.npy", np.float32([rows[i][:12] for i in some]))
    np.testing.assert_allclose(scores_of(folder, run, "some.npy"), scores.iloc[some], atol=1e-4)


@pytest.mark.parametrize("name", ["patient {}", "2024-01-{:02}", "{}.5"])
def test_other_values_stay_together_also_in_validation(folder, name):
    groups = np.arange(ROWS) % 24 + 1
    table = pd.DataFrame({"who": [name.format(group) for group in groups], "x": 2.0**groups, "price": groups + 0.5})
    table.to_csv(folder / "t.csv", index=False)
    data = {"train": {"file": "t.csv", "target": "price"}, "valid": 0.3, "folds": {"count": 2, "by": "who"}}
    run = folder.train(data, loss="mse", steps=2)
    scores = scores_of(folder, run, "t.csv")
    assert scores.fold.groupby(groups).nunique().max() == 1
    # The mean of x spells the groups that a model trained on, a bit for each.
    log = folder.run("check", run / "fold-0/job.yaml")
    examples = int(log.split(" examples,")[0].split()[-1])
    bits = round(float(fitted(run / "fold-0")["mean"][0]) * examples / 10)
    seen = {group for group in groups if bits >> group & 1}
    assert len(seen) * 10 == examples and seen < set(groups[scores.fold == 1])
    figures = folder.evaluate(run)
    expected = mean_absolute_error(table.price, scores.price), r2_score(table.price, scores.price)
    assert (figures["mae"], figures["r2"]) == pytest.approx(expected, abs=1e-5)


def test_a_table_without_a_header_must_keep_its_layout(folder):
    table = events()[["event", "x", "y", "kind"]]
    table.to_csv(folder / "all.data", index=False, header=False)
    table[["x", "y"]].to_csv(folder / "features.data", index=False, header=False)
    run = folder.train({"train": {"file": "all.data", "target": 3}, "folds": {"count": 2, "by": 0}}, steps=1)
    assert scores_of(folder, run, "all.data").fold.tolist() == (table.event % 2).tolist()
    folder.refuses(["predict", run, "--input", "features.data", "--output", "out.csv"], "the 4 columns of training")


def test_padding_does_not_change_the_fold_of_named_inputs(folder, random):
    arrays = {"jet": random.normal(size=(60, 2)), "tracks": random.normal(size=(60, 3, 2)),
              "count": random.integers(1, 4, 60), "kind": np.arange(60) % 2, "origin": random.integers(0, 2, (60, 3))}
    np.savez(folder / "jets.npz", **arrays)
    wider = np.concatenate([arrays["tracks"], random.normal(size=(60, 2, 2))], 1)
    np.savez(folder / "wider.npz", jet=arrays["jet"][::-1], tracks=wider[::-1], count=arrays["count"][::-1])
    roles = {"inputs": {"jet": "jet", "tracks": "tracks"}, "lengths": {"tracks": "count"},
             "targets": {"kind": "kind", "origin": "origin"}}
    model = {"kind": {"from": "jet", "layers": mlp(2)}, "origin": {"from": "tracks", "layers": mlp(2)}}
    losses = dict.fromkeys(model, "softmax_cross_entropy")
    run = folder.train({"train": {"file": "jets.npz", **roles}, "folds": {"count": 2}}, model, losses)
    folder.run("predict", run, "--input", "wider.npz", "--output", "second.npz", "--fold")
    folder.run("predict", run, "--input", "jets.npz", "--output", "first.npz", "--fold", "--loss")
    first, second = np.load(folder / "first.npz"), np.load(folder / "second.npz")
    np.testing.assert_array_equal(first["fold"], second["fold"][::-1])
    np.testing.assert_allclose(first["origin"], second["origin"][::-1, :3], atol=1e-6)
    expected = first["kind_loss"].mean() + np.average(first["origin_loss"], weights=arrays["count"])
    assert folder.evaluate(run)["job_loss"] == pytest.approx(expected, abs=1e-5)


def test_a_run_resumes_after_a_stop_on_other_ranks(folder):
    events().to_csv(folder / "events.csv", index=False)
    whole = folder.train(DATA, steps=150)
    words = ["train", "job.yaml", "--out", "run"]
    with subprocess.Popen([PROGRAM, *words, "--device", DEVICE], cwd=folder.path, stdout=subprocess.PIPE) as job:
        next(line for line in job.stdout if line.startswith(b"Fold 1"))
        job.send_signal(signal.SIGTERM)
        job.communicate()
    assert job.returncode == 75
    folder.refuses(["eval", "run"], "has no weights yet")
    assert "out-of-fold" in folder.run(*words, ranks=2)
    for fold in range(COUNT):
        assert_same_model(folder / f"run/fold-{fold}", whole / f"fold-{fold}", 1e-5)

    before = (folder / "run/report.html").stat().st_mtime_ns
    folder.run(*words)
    assert (folder / "run/report.html").stat().st_mtime_ns == before
    folder.run("train", "run/job.yaml", "--out", "run", "--set", "train.steps=160")
    assert json.loads((folder / "run/metrics.jsonl").read_text())["step"] == COUNT * 160


def test_what_would_mix_up_the_folds_is_refused(trained, tmp_path):
    folder, run = trained
    train = ["train", "job.yaml", "--out", run, "--set"]
    job = (run / "job.yaml").read_text()
    folder.refuses([*train, "data.folds.count=4"], "data.folds")
    folder.refuses([*train, "data.folds.only=1"], "folds")
    assert (run / "job.yaml").read_text() == job
    folder.refuses(["train", "job.yaml", "--out", run / "fold-0"], "without folds")
    folder.refuses(["check", "job.yaml", "--set", f"train.init={run}/fold-0"], "saw its rows")
    folder.refuses(["eval", run, "--set", "data.folds.count=2"], "data.folds")
    folder.refuses(["eval", run, "--weights", run / "fold-0/model.safetensors"], "best or last")
    events().drop(columns="event").to_csv(folder / "bare.csv", index=False)
    folder.refuses(["eval", run, "--input", "bare.csv"], "event")
    shutil.copytree(run, tmp_path / "copy")
    shutil.copytree(run / "fold-0", tmp_path / "copy/fold-1", dirs_exist_ok=True)
    folder.refuses(["eval", tmp_path / "copy"], "is not fold 1")


@pytest.mark.parametrize("change, message", [
    ({"test": 0.2}, "data.test"),
    ({"window": {"steps": 3}}, "window"),
    ({"train": {"text": "events.csv", "steps": 4}}, "corpus"),
    ({"folds": {"count": 100, "by": "event"}}, "no example of"),
])
def test_jobs_that_cannot_have_folds_are_refused(folder, change, message):
    events().to_csv(folder / "events.csv", index=False)
    folder.refuses_data(DATA | change, "folds", message)


def test_a_stateful_model_is_refused(folder, random):
    data = {"train": folder.save(input=random.normal(size=(8, 3, 2)), target=np.zeros((8, 3))), "folds": {"count": 2}}
    folder.write_job(data, yaml.safe_load("[gru: {units: 4, stateful: true}, dense: {units: 1}]"))
    folder.refuses(["check", "job.yaml"], "folds", "stateful")


def test_an_image_has_one_fold_as_bytes_and_as_fractions(folder, random):
    images = random.integers(0, 256, (40, 1, 4, 5), np.uint8)
    data = {"train": folder.save(input=images, target=np.arange(40) % 2), "folds": {"count": 2}}
    run = folder.train(data, ["flatten", *mlp(1)])
    np.save(folder / "fractions.npy", (images / 255).astype(np.float32))
    assert list(scores_of(folder, run, "fractions.npy").fold) == list(scores_of(folder, run, "input.npy").fold)


def test_other_fillings_cannot_move_a_row_to_another_fold(folder):
    events().drop(columns="event").to_csv(folder / "events.csv", index=False)
    run = folder.train({"train": DATA["train"], "folds": {"count": 2}, "missing": "mean"})
    words = ["predict", run, "--input", "events.csv", "--output", "out.csv", "--set", "data.missing={fill: 0}"]
    folder.refuses(words, "could meet a model that saw it")
