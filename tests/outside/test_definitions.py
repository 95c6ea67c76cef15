"""data.define, data.select and named sets on tables, against the same data prepared in pandas and NumPy."""

import json

import h5py
import numpy as np
import onnx
import pandas as pd
import pytest
from safetensors.numpy import save_file

from conftest import assert_same_model, fitted, mlp

ROWS = 200


@pytest.fixture
def events(folder, random):
    frame = pd.DataFrame({
        "event": 2**40 + random.integers(0, 2**36, ROWS),
        "met": random.exponential(50, ROWS).round(2) + 1,
        "eta": random.normal(0, 2, ROWS).round(3),
        "mc": random.uniform(0.5, 2, ROWS).round(2),
        "pileup": random.uniform(0.5, 2, ROWS).round(2),
        "pdg": random.choice([-5, 4, 5], ROWS),
    })
    frame.to_csv(folder / "events.csv", index=False)
    return frame


DEFINED = {
    "train": {"file": "events.csv", "target": "is_b", "weight": "w", "ignore": ["event"]},
    "define": {"central": "abs(eta) < 2.5", "is_b": "abs(pdg) == 5", "log_met": "log(met)", "sign": "sign(pdg)",
               "w": "mc * pileup"},
    "select": "central and event % 3 != 0",
    "valid": 0.25,
}


def prepared(frame):
    return frame.assign(is_b=(frame.pdg.abs() == 5) * 1, log_met=np.log(frame.met), w=frame.mc * frame.pileup)


def selected(frame):
    return frame[(frame.eta.abs() < 2.5) & (frame.event % 3 != 0)]


def test_expressions_mean_what_they_do_in_numpy(folder, events):
    frame = events.assign(**{"jet pt": events.met * 2, "jets/eta": -events.eta}, gap=events.met.where(events.pdg > 0))
    frame["region"] = np.where(frame.mc > 1, "SR", "CR")
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.index, "D")
    frame.to_csv(folder / "x.csv", index=False)
    met, eta, pdg = frame.met, frame.eta, frame.pdg
    meant = {
        "log(met) + log10(met) - TMath::Sqrt(met)": np.log(met) + np.log10(met) - np.sqrt(met),
        "-eta**2 + 2^-1 + 2**3**2": -eta**2 + 0.5 + 512,
        "event % 7 + event // 3 % 2": frame.event % 7 + frame.event // 3 % 2,
        "-pdg % 3 + pdg // 2": -pdg % 3 + pdg // 2,
        "abs(eta) < 2.5 && met > 30 || pdg == 4": (eta.abs() < 2.5) & (met > 30) | (pdg == 4),
        "not met > 30 and pdg != 4 or eta >= 1": ~(met > 30) & (pdg != 4) | (eta >= 1),
        "!(met > 30) * 3": ~(met > 30) * 3,
        "`jet pt` / 2e1 + `jets/eta` * jets.eta": met / 10 + eta**2,
        "pdg > 0 ? gap : -1": np.where(pdg > 0, met, -1),
        "pdg > 0 and gap > 40 ? 1 : pdg < 0 or gap > 20 ? 2 : 3":
            np.select([(pdg > 0) & (met > 40), (pdg < 0) | (met > 20)], [1, 2], 3),
        "where(isnan(gap), 0, gap) + max(eta, 0, pdg)": frame.gap.fillna(0) + np.maximum(np.maximum(eta, 0), pdg),
        "np.arctan2(eta, met) / pi": np.arctan2(eta, met) / np.pi,
        "(region == 'SR') + 2 * (region != \"SR\")": np.where(frame.region == "SR", 1, 2),
        "day >= '2024-03-01'": frame.day >= "2024-03-01",
        "d0 * 2": 2 * (np.log(met) + np.log10(met) - np.sqrt(met)),
    }
    define = {f"d{i}": expression for i, expression in enumerate(meant)}
    names = list(define)
    data = {"train": {"file": "x.csv", "input": names, "target": names}, "define": define, "standardize": False}
    run = folder.train(data, [{"dense": {"units": len(names)}}], "mse", 1e-9, steps=1)
    save_file({"0.weight": np.eye(len(names), dtype="f4"), "0.bias": np.zeros(len(names), "f4")}, folder / "eye")
    found = folder.predict(run, "--input", "x.csv", "--weights", "eye")
    for column, (expression, values) in enumerate(meant.items()):
        np.testing.assert_allclose(found[:, column], np.asarray(values, float), 1e-6, 1e-6, err_msg=expression)


def test_a_table_trains_scores_and_predicts_as_if_prepared_in_pandas(folder, events):
    selected(prepared(events)).to_csv(folder / "ready.csv", index=False)
    features = ["met", "eta", "log_met"]
    twin = folder.train({"train": {"file": "ready.csv", "input": features, "target": "is_b", "weight": "w"},
                         "valid": 0.25})
    cells = events.astype(object)
    cells.loc[~events.index.isin(selected(events).index), ["mc", "pdg"]] = ["", "broken"]
    cells.to_csv(folder / "events.csv", index=False)
    run = folder.train(DEFINED, ranks=2)
    assert f"data.select leaves out {ROWS - len(selected(events))} of {ROWS} rows" in folder.said
    assert fitted(run)["features"] == features
    assert_same_model(run, twin, 1e-6)
    for words, twin_words in [((), ()), (("--input", "events.csv"), ("--input", "ready.csv"))]:
        scores, expected = folder.evaluate(run, *words), folder.evaluate(twin, *twin_words)
        assert scores["examples"] == expected["examples"]
        assert scores["loss"] == pytest.approx(expected["loss"], 1e-5)

    prepared(events).to_csv(folder / "all.csv", index=False)
    expected = folder.predict(twin, "--input", "all.csv")
    events[["eta", "met"]].to_csv(folder / "new.csv", index=False)
    np.testing.assert_allclose(folder.predict(run, "--input", "new.csv"), expected, atol=1e-5)
    events[["eta"]].to_csv(folder / "new.csv", index=False)
    folder.refuses(["predict", run, "--input", "new.csv", "--output", "out.npy"], "has no column 'met'")

    folder.run("export", run, "--output", "model.onnx")
    metadata = {entry.key: entry.value for entry in onnx.load(folder / "model.onnx").metadata_props}
    assert json.loads(metadata["definitions"]) == [{"name": "log_met", "expression": "log(met)"}]


def test_predict_keeps_the_place_of_a_broken_row_that_is_not_selected(folder, events):
    events.loc[[3, 150], "met"] = 0
    events.to_csv(folder / "events.csv", index=False)
    data = {"train": {"file": "events.csv", "input": ["log_met"], "target": "mc"}, "define": {"log_met": "log(met)"}}
    folder.refuses_data(data, "line 5", "log_met = log(met) gives no finite number")
    run = folder.train(data | {"select": "met > 0"}, None, "mse")
    assert np.flatnonzero(np.isnan(folder.predict(run, "--input", "events.csv"))).tolist() == [3, 150]


def test_a_gap_does_not_hide_in_a_comparison(folder, events):
    events.assign(pdg=events.pdg.where(events.index != 9)).to_csv(folder / "events.csv", index=False)
    for expression in ("pdg > 4 ? 1 : 0", "min(1, abs(pdg))", "not pdg == 5"):
        data = {"train": {"file": "events.csv", "input": ["met"], "target": "is_b"}, "define": {"is_b": expression}}
        folder.refuses_data(data, "line 11", "'pdg'")
    assert fitted(folder.train(data | {"missing": "drop"}))["examples"] == str(ROWS - 1)


def test_a_run_hands_its_definitions_on(folder, events):
    run = folder.train(DEFINED)
    tuned = folder.train({"train": DEFINED["train"], "valid": 0.25}, init=str(run))
    assert_same_model(tuned, folder.train(DEFINED, init=str(run)))
    assert folder.predict(tuned, "--input", "events.csv").shape == (ROWS, 1)
    folder.write_job(DEFINED | {"define": DEFINED["define"] | {"w": "mc + pileup"}}, epochs=3)
    folder.refuses(["train", "job.yaml", "--out", run], "weight")


@pytest.mark.parametrize(("expression", "problem"), [
    ("met = 1", "=="), ("1 < met < 5", "chained"), ("lg(met)", "no function 'lg'"), ("log(mett)", "no column 'mett'"),
    ("log(met", "never closes"), ("met >", "ends too soon"), ("met > 1,5", "comma"), ("pdg & 4", "&&"),
    ("pow(met)", "too few"), ("jet pt", "`NAME`"), ("met > 1 ? 2", "A : B"),
])
def test_a_bad_expression_is_refused_with_its_line(folder, events, expression, problem):
    for key, given in {"data.define.x": {"define": {"x": expression}}, "data.select": {"select": expression}}.items():
        folder.write_job({"train": {"file": "events.csv", "input": ["eta"], "target": "mc"}, **given})
        lines = (folder / "job.yaml").read_text().splitlines()
        line = next(number for number, text in enumerate(lines, 1) if expression in text)
        folder.refuses(["check", "job.yaml"], f"line {line}: {key}", problem)


def test_a_selection_spans_files_and_roles(folder, events):
    frame = events.assign(kind=np.where(events.pdg < 0, "odd", np.where(events.pdg == 4, "c", "b"))).sort_values("pdg")
    for part, rows in enumerate([frame[:20], frame[20:]]):  # the first has no row left
        rows[["met", "pdg"]].to_csv(folder / f"x{part}.csv", index=False)
    np.savez(folder / "y.npz", kind=frame.kind.to_numpy(str))
    run = folder.train({"train": {"input": "x?.csv", "target": "y.npz"}, "select": "pdg > 0"})
    assert fitted(run)["classes"] == ["b", "c"]
    frame[frame.pdg > 0][["met", "pdg", "kind"]].to_csv(folder / "ready.csv", index=False)
    assert_same_model(run, folder.train({"train": {"file": "ready.csv", "target": "kind"}}), 1e-6)
    folder.refuses_data({"train": {"input": "x?.csv", "target": "y.npz"}, "select": "pdg > 9"}, "no row")


@pytest.mark.parametrize("form", ["npz", "h5"])
def test_arrays_are_defined_per_example_and_per_step(folder, random, form):
    valid = np.arange(6) < random.integers(1, 7, 60)[:, None]
    pt, d0 = np.where(valid, random.uniform(1, 9, (2, 60, 6)), np.nan)
    jet_pt, flavour = random.uniform(10, 90, 60), random.integers(0, 3, 60)
    if form == "npz":
        np.savez(folder / "x.npz", **{"tracks/pt": pt, "tracks/d0": d0, "tracks/valid": valid, "jets/pt": jet_pt,
                                      "jets/flavour": flavour})
    else:
        with h5py.File(folder / "x.h5", "w") as file:
            file["tracks"] = np.rec.fromarrays([pt, d0, valid], names="pt,d0,valid")
            file["jets"] = np.rec.fromarrays([jet_pt, flavour], names="pt,flavour")
    data = {"train": {"file": f"x.{form}", "input": ["share", "tracks/d0"], "target": "is_b"},
            "define": {"share": "log(`tracks/pt` / jets.pt)", "is_b": "jets.flavour == 2"}, "select": "jets.pt > 30"}
    model = [{"dense": {"units": 4}}, "tanh", "sequence_mean", {"dense": {"units": 1}}]
    run = folder.train(data, model)
    x = np.stack([np.log(np.where(valid, pt, 1) / jet_pt[:, None]), d0], -1)
    kept = jet_pt > 30
    ready = folder.save(input=x[kept], target=flavour[kept] == 2, length=valid[kept].sum(1))
    twin = folder.train({"train": ready}, model)
    assert_same_model(run, twin, 1e-6)
    folder.save(input=x, length=valid.sum(1))
    np.testing.assert_allclose(folder.predict(run, "--input", f"x.{form}"),
                               folder.predict(twin, "--input", "input.npy", "--length", "length.npy"), atol=1e-5)
    masked = data | {"train": data["train"] | {"valid": "hard"}}
    masked["define"] = data["define"] | {"hard": "tracks.valid and tracks.pt > 3"}
    ready = folder.save(input=x[kept], target=flavour[kept] == 2, length=(pt > 3)[kept])
    assert_same_model(folder.train(masked, model), folder.train({"train": ready}, model), 1e-6)
    folder.refuses_data(data | {"select": "tracks.pt > 2"}, "one value for each example")
    folder.refuses_data(data | {"select": "jets/pt > 30"}, "`jets/pt`")


def test_the_default_features_of_records_are_those_of_a_table(folder, events):
    np.save(folder / "events.npy", events.to_records(index=False))
    run = folder.train(DEFINED | {"train": DEFINED["train"] | {"file": "events.npy"}, "standardize": True})
    assert fitted(run)["features"] == ["met", "eta", "log_met"]
    assert_same_model(run, folder.train(DEFINED), 1e-5)


BLOCKS = {"kind": {"from": ["a", "b"], "layers": mlp(2)}, "size": {"from": "a", "layers": mlp(1)}}
LOSSES = {"kind": "softmax_cross_entropy", "size": "mse"}
NAMED = {"inputs": {"a": ["met", "colour"], "b": ["eta"]}, "targets": {"kind": "kind", "size": "mc"},
         "weight": "pileup"}


@pytest.mark.parametrize("missing", ["drop", "mean", {"fill": 2}])
def test_named_parts_of_a_table_stay_row_for_row(folder, events, random, missing):
    frame = events.assign(colour=random.choice(["red", "blue"], ROWS), kind=np.where(events.pdg == 4, "c", "b"))
    frame.loc[[5, 70], "met"] = frame.loc[[6, 71], "eta"] = np.nan
    if missing in ("drop", "mean"):
        frame.loc[[7], "kind"] = frame.loc[[90], "mc"] = np.nan
    frame.to_csv(folder / "x.csv", index=False)
    lines = (folder / "x.csv").read_text().splitlines()
    (folder / "x.csv").write_text("\n".join(["A title", *lines[:30], ",,,,,,,", *lines[30:]]))
    data = {"train": {"file": "x.csv", **NAMED}, "select": "event % 4 != 1", "missing": missing, "standardize": False}
    run = folder.train(data, BLOCKS, LOSSES)
    assert folder.said.count("skipped a title") == 1
    ready = frame[frame.event % 4 != 1].dropna(subset=None if missing == "drop" else ["kind", "mc"])
    ready = ready.fillna(ready[["met", "eta"]].mean() if missing == "mean" else 2)
    ready.to_csv(folder / "ready.csv", index=False)
    twin = folder.train({"train": {"file": "ready.csv", **NAMED}, "standardize": False}, BLOCKS, LOSSES)
    assert_same_model(run, twin, 1e-5)


def test_named_inputs_find_their_features_in_later_files(folder, events, random):
    frame = events.assign(colour=random.choice(["red", "blue"], ROWS), kind=np.where(events.pdg == 4, "c", "b"))
    frame.to_csv(folder / "x.csv", index=False)
    frame[frame.columns[::-1]].to_csv(folder / "reversed.csv", index=False)
    frame.to_csv(folder / "bare.csv", index=False, header=False)
    data = {"train": {"file": "x.csv", **NAMED}, "valid": "reversed.csv", "categories": ["colour"]}
    run = folder.train(data, BLOCKS, LOSSES)
    assert folder.evaluate(run, "--input", "bare.csv") | {"set": "valid"} == folder.evaluate(run)
    frame[["eta", "colour", "met"]].to_csv(folder / "new.csv", index=False)
    for name in ("x", "new", "bare"):
        folder.run("predict", run, "--input", f"{name}.csv", "--output", f"{name}.npz")
        np.testing.assert_array_equal(np.load(folder / f"{name}.npz")["kind"], np.load(folder / "x.npz")["kind"])
    folder.write_job(data | {"categories": ["colour", "shade"]}, BLOCKS, LOSSES)
    folder.refuses(["check", "job.yaml"], "'shade'")
