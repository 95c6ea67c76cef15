"""Categories, gaps, dates and spellings in tables, against pandas and ONNX Runtime."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from conftest import assert_same_model, csv_text, fitted, mlp, weights_of

COUNT = 120
TABLE = {"file": "t.csv", "target": "label"}
COLOURS = ["blue", "green", "red"]


@pytest.fixture
def frame(folder, random):
    frame = pd.DataFrame({
        "mass": random.normal(50, 20, COUNT).round(2),
        "colour": random.choice(COLOURS, COUNT),
        "deck": random.choice([2, 10, 7], COUNT),
        "label": random.choice(["no", "yes"], COUNT),
    })
    frame.loc[3::7, "mass"] = np.nan
    frame.loc[5::11, "colour"] = None
    frame.to_csv(folder / "t.csv", index=False, na_rep="NA")
    return frame


WITH_GAPS = {"train": TABLE, "missing": "mean", "categories": ["colour", "deck"]}


def as_pandas_prepares(rows, training):
    mass = (rows.mass - training.mass.mean()) / training.mass.std(ddof=0)
    flags = [rows.colour == colour for colour in COLOURS] + [rows.deck == deck for deck in (2, 7, 10)]
    return np.column_stack([mass.fillna(0), *flags]).astype("float32")


def onnx_output(folder, run, rows):
    folder.run("export", run, "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    kind = {"tensor(float)": "float32", "tensor(double)": "float64"}[session.get_inputs()[0].type]
    return session.run(None, {"input": np.asarray(rows, kind)})[0], session.get_modelmeta().custom_metadata_map


def test_categories_and_gaps_reach_the_model_as_pandas_prepares_them(folder, frame):
    run = folder.train(WITH_GAPS, ranks=2)
    assert f"filled {frame.mass.isna().sum()} " in folder.said
    plain = folder.train({"train": folder.save(input=as_pandas_prepares(frame, frame), target=frame.label == "yes")})
    assert_same_model(run, plain, 1e-6)

    new = pd.DataFrame({"deck": [7, None, 3, 10], "colour": ["RED", None, "pink", "blue"], "mass": [1, None, 9, None]})
    new.to_csv(folder / "new.csv", index=False)
    got = folder.predict(run, "--input", "new.csv")
    assert "'pink'" in folder.said
    np.save(folder / "new.npy", as_pandas_prepares(new.assign(colour=new.colour.str.lower()), frame))
    np.testing.assert_allclose(got, folder.predict(plain, "--input", "new.npy"), atol=1e-5)

    coded = [[1, 2, 7], [np.nan] * 3, [9, -1, 3], [np.nan, 0, 10]]
    exported, metadata = onnx_output(folder, run, coded)
    np.testing.assert_allclose(exported, got, atol=1e-5)
    assert json.loads(metadata["features"]) == ["mass", "colour", "deck"]
    assert json.loads(metadata["categories"]) == {"colour": COLOURS, "deck": ["2", "7", "10"]}
    np.save(folder / "coded.npy", coded)
    np.testing.assert_allclose(folder.predict(run, "--input", "coded.npy"), got, atol=1e-6)


def test_gaps_of_later_sets_get_the_training_mean_without_standardisation(folder, frame):
    frame.assign(mass=frame.mass + 100).to_csv(folder / "other.csv", index=False)
    data = {"train": {**TABLE, "input": "mass"}, "valid": "other.csv", "missing": "mean", "standardize": False}
    run = folder.train(data, [{"dense": {"units": 1}}], lr=1e-4)
    (folder / "new.csv").write_text("mass\n0\n\n1\n")
    at_0, at_gap, at_1 = folder.predict(run, "--input", "new.csv")[:, 0]
    assert (at_gap - at_0) / (at_1 - at_0) == pytest.approx(frame.mass.mean(), rel=1e-4)
    assert onnx_output(folder, run, [[np.nan]])[0][0, 0] == pytest.approx(at_gap, rel=1e-5)
    (frame.assign(mass=(frame.mass + 100).fillna(frame.mass.mean()))).to_csv(folder / "filled.csv", index=False)
    filled = folder.evaluate(run, "--input", "filled.csv", "--target", "label")
    assert folder.evaluate(run)["job_loss"] == pytest.approx(filled["job_loss"], rel=1e-5)


@pytest.mark.parametrize("missing", ["mean", {"fill": -1}], ids=str)
def test_a_run_hands_on_its_features_categories_and_fills(folder, frame, missing):
    first = folder.train({**WITH_GAPS, "missing": missing})
    later = frame[frame.colour != "blue"].assign(mass=frame.mass * 3, extra=1)
    later[later.columns[::-1]].to_csv(folder / "later.csv", index=False)
    second = folder.train({"train": {**TABLE, "file": "later.csv"}}, lr=0, init=str(first))
    want = folder.predict(first, "--input", "t.csv")
    np.testing.assert_array_equal(folder.predict(second, "--input", "t.csv"), want)
    assert "Resuming" in folder.run("train", "job.yaml", "--out", second, "--set", "train.epochs=3")


@pytest.mark.parametrize("as_dates", [False, True])
def test_time_stamps_keep_their_differences_in_onnx(folder, as_dates):
    seconds = 1_700_000_000 + np.arange(COUNT) / 4
    times = pd.to_datetime(seconds, unit="s") if as_dates else seconds
    pd.DataFrame({"t": times, "label": np.arange(COUNT) >= 60}).to_csv(folder / "t.csv", index=False)
    run = folder.train({"train": TABLE}, epochs=10)
    assert float(fitted(run)["mean"][0]) == pytest.approx(seconds.mean(), abs=1e-3)
    got = folder.predict(run, "--input", "t.csv")
    assert np.mean((got[:, 0] > 0) == (np.arange(COUNT) >= 60)) > 0.9
    np.testing.assert_allclose(onnx_output(folder, run, seconds[:, None])[0], got, atol=1e-5)
    assert "float64" in folder.said


def test_dates_are_the_seconds_that_pandas_finds(folder):
    dates = ["2024-03-01", "1969/12/31 23:59", "2024-03-01T12:30:05.25Z", "2024-03-01 12:30:05-05:30", "13.02.2024",
             "1 Mar 2024", "01-Mar-2024 08:00", "March 1, 2024", "Jan 1 2000", "Feb-1-1995"]
    names = [f"t{i}" for i in range(len(dates))]
    pd.DataFrame([[*dates, 0], [*dates, 1]], columns=[*names, "label"]).to_csv(folder / "t.csv", index=False)
    want = [pd.Timestamp(date).timestamp() for date in dates]
    assert list(map(float, fitted(folder.train({"train": TABLE}))["mean"])) == want


@pytest.mark.parametrize(("trained", "other", "cause"), [("2024-03-{:02}", "45352", "is not a date"),
                                                         ("2024-03-{:02}", "16/03/2024", "is not a date"),
                                                         ("453{:02}", "2024-03-01", "but a date")])
def test_dates_and_numbers_do_not_stand_in_for_each_other(folder, trained, other, cause):
    rows = [["day", "label"], *([trained.format(day), day % 2] for day in range(1, 21)), ["NA", 0]]
    (folder / "t.csv").write_text(csv_text(rows))
    run = folder.train({"train": TABLE, "missing": "mean"})
    (folder / "new.csv").write_text(csv_text([rows[0], [other, 0]]))
    folder.refuses(["predict", run, "--input", "new.csv", "--output", "out.npy"], other, cause)
    (folder / "t.csv").write_text(csv_text([*rows, [other, 0]]))
    folder.refuses_data({"train": TABLE, "missing": "mean"}, "line 23", cause)


def test_labels_in_other_spellings_are_one_class_and_gaps_are_none(folder, frame):
    frame = frame[["deck", "label"]]
    frame[2:].to_csv(folder / "t.csv", index=False)
    clean = folder.train({"train": TABLE})
    frame.loc[:4, "label"] = ["NA", None, frame.label[2].title(), frame.label[3].upper(), frame.label[4] + " "]
    frame.to_csv(folder / "t.csv", index=False)
    folder.refuses_data({"train": TABLE}, "row 1)", "'NA'", "data.missing")
    for missing in ("drop", "mean"):
        run = folder.train({"train": TABLE, "missing": missing})
        assert "dropped 2 " in folder.said
        assert_same_model(run, clean)
    assert len(folder.predict(run, "--input", "t.csv")) == COUNT


def test_unicode_forms_are_one_class_and_no_gap(folder):
    def train(labels, cell="12"):
        rows = [[cell if row == 7 else row, labels[row % len(labels)]] for row in range(24)]
        (folder / "t.csv").write_text(csv_text([["x", "label"], *rows]), encoding="utf-8")
        return {"train": TABLE, "missing": "mean"}

    clean = folder.train(train(["caf\u00e9", "tea"]))
    mixed = ["caf\u00e9", "tea"] * 3 + ["cafe\u0301", "\uff54\uff45\uff41", "CAF\u00c9", "tea", "caf\u00e9", "tea"]
    assert_same_model(folder.train(train(mixed)), clean)
    for cell in ("\uff11\uff12", "\u221212"):
        folder.refuses_data(train(mixed, cell), "line 9", "plain digits")


def test_only_training_finds_categories(folder, random):
    run = folder.train({"train": folder.save(input=random.normal(size=(8, 2)), target=np.zeros(8))})
    (folder / "t.csv").write_text("colour\nred\nblue\nred\nblue\n")
    words = ["predict", run, "--input", "t.csv", "--output", "out.npy"]
    folder.refuses(words, "'colour'", "not a number")
    # The same weights as published, beside a job that training has not filled in.
    folder.write_job({"train": {"file": "t.csv", "target": "y"}, "shape": [2]})
    (folder / "job.yaml").replace(run / "job.yaml")
    folder.refuses(words, "'colour'", "not a number")
    folder.refuses([*words, "--set", "data.categories=[colour]"], "only training")


def test_symbols_that_differ_in_case_stay_apart(folder):
    genes = ["AA"] * 60 + ["Aa"] * 30 + ["aa"] * 3
    (folder / "t.csv").write_text(csv_text([["x", "label"], *enumerate(genes)]))
    assert fitted(folder.train({"train": TABLE}, mlp(3), "softmax_cross_entropy"))["classes"] == ["AA", "Aa", "aa"]


NUMBERS = np.random.default_rng(2).random((COUNT, 3)).round(3)
ROWS = [[*row, i % 2] for i, row in enumerate(NUMBERS.tolist())]
HEADER = ["a", "b", "c", "label"]


def with_notes(notes):
    return [["note", *HEADER], *([notes.get(i, "ok"), *row] for i, row in enumerate(ROWS))]


FORMS = {
    "wavelengths": (csv_text([[400, 410, 420, "label"], *ROWS]), {}),
    "years, by number": (csv_text([[2001, 2002, 2003, 2004], *ROWS]), {"target": 3}),
    "row names of R": (csv_text([HEADER, *([f'"{i + 1}"', *row] for i, row in enumerate(ROWS))], " "), {}),
    "twins in case": (csv_text([["e", "E", "c", "label"], *ROWS]), {}),
    "stray quotes": (csv_text(with_notes({10: '12"', 30: '"big', 70: '"big'}), "\t"), {"ignore": "note"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_no_row_or_column_is_lost_or_doubled(folder, form):
    text, roles = FORMS[form]
    (folder / "t.csv").write_text(text)
    run = folder.train({"train": {**TABLE, **roles}})
    scaled = (NUMBERS - NUMBERS.mean(0)) / NUMBERS.std(0)
    plain = folder.train({"train": folder.save(input=scaled, target=np.arange(COUNT) % 2)})
    np.testing.assert_allclose(weights_of(run), weights_of(plain), atol=1e-6)
    want = folder.predict(plain, "--input", "input.npy")
    np.testing.assert_allclose(folder.predict(run, "--input", "t.csv"), want, atol=1e-5)


def test_a_column_does_not_stand_in_for_its_twin(folder):
    (folder / "t.csv").write_text(FORMS["twins in case"][0])
    run = folder.train({"train": TABLE})
    (folder / "new.csv").write_text("E,c\n1,2\n")
    folder.refuses(["predict", run, "--input", "new.csv", "--output", "out.csv"], "no 'e'", "only 'E'")


def test_quotes_around_whole_rows_are_refused(folder):
    (folder / "t.csv").write_text(csv_text(with_notes({30: '"big', 70: '12"'})))
    folder.refuses_data({"train": {**TABLE, "ignore": "note"}}, "line 32", "40 rows later")


def test_a_row_of_empty_cells_gets_its_prediction_and_its_kept_cells(folder):
    (folder / "t.csv").write_text(csv_text([HEADER, *ROWS]))
    run = folder.train({"train": TABLE, "missing": {"fill": 0}})
    (folder / "new.csv").write_text("id,a,b,c\n,,,\n7,1,2,3\n\n8,0,0,0\n,,,\n\n")
    folder.run("predict", run, "--input", "new.csv", "--output", "out.csv", "--keep", "id", ranks=2)
    out = pd.read_csv(folder / "out.csv")
    assert out.id.fillna(0).tolist() == [0, 7, 8, 0]
    assert out.output_0[0] == out.output_0[2] == out.output_0[3] != out.output_0[1]
