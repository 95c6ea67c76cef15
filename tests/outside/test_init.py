"""The guesses of init, and that its jobs run."""

import numpy as np
import pandas as pd
import pytest
import yaml

from conftest import fitted

COUNT = 260
RANDOM = np.random.default_rng(3)
ROW = np.arange(COUNT)
X = RANDOM.normal(size=COUNT).round(3)
FLAG = (X > 0).astype(int)
EVENT_WEIGHT = (0.01 + FLAG) * RANDOM.uniform(1, 2, COUNT)
SOFTMAX, SIGMOID = "softmax_cross_entropy", "sigmoid_cross_entropy"


def start(folder, file, *words):
    """Returns the job and the fitted schema, after two steps of training."""
    printed = folder.run("init", file, *words)
    text = (folder / "job.yaml").read_text()
    assert text in printed
    folder.run("train", "job.yaml", "--out", "run", "--set", "train.steps=2")
    return {**yaml.safe_load(text), "text": text}, fitted(folder / "run")


def start_table(folder, columns, **options):
    pd.DataFrame(columns).to_csv(folder / "t.csv", index=False, **options)
    return start(folder, "t.csv")


def head_of(job):
    (options,) = job["model"][-1].values()
    return job["loss"], options.get("units") or options["channels"]


def test_a_passenger_list(folder):
    age = np.where(ROW % 5 == 0, np.nan, RANDOM.uniform(1, 80, COUNT).round())
    port = np.where(ROW % 50 == 1, None, RANDOM.choice(["C", "Q", "S"], COUNT))
    sex = np.where(FLAG, "female", "male")
    job, schema = start_table(folder, {
        "Unnamed: 0": ROW, "PassengerId": RANDOM.permutation(5000)[:COUNT], "Survived": np.where(ROW == 2, None, FLAG),
        "Name": [f"Smith, No. {i}" for i in ROW], "Sex": sex, "Age": age, "Notes": None, "Ship": "Titanic",
        "Seat": RANDOM.permutation(COUNT), "amount_paid": RANDOM.permutation(90_000)[:COUNT], "Port": port,
    })
    assert schema["features"] == ["Sex", "Age", "amount_paid", "Port"]
    assert (job["data"]["train"]["target"], head_of(job)) == ("Survived", (SIGMOID, 1))
    assert (job["data"]["categories"], job["data"]["missing"]) == (["Sex", "Port"], "mean")
    assert f"{np.sum(np.isnan(age) | pd.isna(port))} of the {COUNT - 1} examples have gaps" in job["text"]
    guesses = "".join(line for line in job["text"].splitlines() if line.startswith("# - "))
    for name in ("Unnamed: 0", "PassengerId", "Survived", "Name", "Sex", "Notes", "Ship", "Seat", "Port"):
        assert f"'{name}'" in guesses
    folder.run("train", "job.yaml", "--out", "whole", "--set", "train.epochs=3")
    assert folder.evaluate("whole")["accuracy"] > 0.95
    assert len(folder.predict("whole", "--input", "t.csv")) == COUNT


@pytest.mark.parametrize("name", ["weight", "w", "mcEventWeight", "genWeight", "weight_mc", "evt_wgt", "sample_weight"])
def test_simulation_weights_are_no_features(folder, name):
    process = np.where(FLAG, "higgs", "ttbar")
    factors = dict.fromkeys(["puWeight", "LHEPdfWeight", "scaleFactor_ELE", "xsec"], EVENT_WEIGHT)
    job, schema = start_table(folder, {"pt": X, **factors, name: EVENT_WEIGHT, "process": process, "label": FLAG})
    assert (schema["features"], job["data"]["train"]["weight"]) == (["pt"], name)


@pytest.mark.parametrize(
    ("name", "values", "beside"),
    [
        ("weight", RANDOM.integers(1600, 5000, COUNT), "x"),
        ("Weight", RANDOM.normal(70, 10, COUNT), "x"),
        ("weight", RANDOM.uniform(0.1, 0.9, COUNT), "diameter"),
        ("wt", RANDOM.uniform(1.5, 5.4, COUNT), "x"),
        ("birth_weight", RANDOM.uniform(0.5, 1.5, COUNT), "x"),
    ],
    ids=range(5),
)
def test_a_mass_is_a_feature(folder, name, values, beside):
    job, schema = start_table(folder, {beside: X, name: values, "label": FLAG})
    assert schema["features"] == [beside, name]
    assert "weight" not in job["data"]["train"]


CODES = [-211, 2212, 1000010020, 1000010030, 2**60, 2**60 + 1]
TARGETS = {
    "many classes": ({"label": ROW % 26}, (SOFTMAX, 26), None),
    "classes from 1": ({"kind": ROW % 3 + 1}, (SOFTMAX, 3), [1, 2, 3]),
    "large codes": ({"label": np.array(CODES)[ROW % 6]}, (SOFTMAX, 6), CODES),
    "signs": ({"y": 2 * FLAG - 1}, (SIGMOID, 1), [-1, 1]),
    "no class": ({"label": np.where(ROW % 10 == 0, -100, ROW % 3)}, (SOFTMAX, 3), None),
    "no class among two": ({"label": np.where(ROW % 10 == 0, -100, FLAG)}, (SIGMOID, 1), None),
    "no class among codes": ({"label": np.where(ROW % 10 == 0, -100, ROW % 3 + 4)}, (SOFTMAX, 3), [4, 5, 6]),
    "one-hot": ({name: i == ROW % 3 for i, name in enumerate(["cat", "dog", "eel"])}, (SOFTMAX, 3), None),
    "flags": ({"label_a": FLAG, "label_b": ROW % 2}, (SIGMOID, 2), None),
    "counts": ({"visits": RANDOM.poisson(12, COUNT)}, ("mse", 1), None),
}


@pytest.mark.parametrize("kind", TARGETS)
def test_the_head_suits_the_target(folder, kind):
    columns, head, classes = TARGETS[kind]
    job, schema = start_table(folder, {"x": X, **columns})
    assert (head_of(job), job["data"].get("classes"), schema["features"]) == (head, classes, ["x"])


def test_cells_that_need_mending_are_named(folder):
    pd.DataFrame({
        "x": np.where(ROW == 4, "about 3", X), "rent": [f"${1000 + 7 * i:,}" for i in ROW],
        "day": [f"{i % 12 + 1}/{i % 11 + 1}/2024" for i in ROW],
        "label": np.where(ROW == 9, "bgk", FLAG.astype(str) + "s"),
        "late": np.where(ROW < 220, "unknown", X),
    }).to_csv(folder / "t.csv", index=False)
    assert "'late' is left out" in folder.run("init", "t.csv")
    for part in ("'about 3'", "separators: 'rent'", "month: 'day'", "'bgk' only once"):
        assert part in folder.said


def test_classes_with_decimal_commas(folder):
    job, _ = start_table(folder, {"x": X, "label": ROW % 3 + 1.0}, sep=";", decimal=",")
    assert (head_of(job), job["data"]["classes"]) == ((SOFTMAX, 3), [1, 2, 3])


def test_prices_on_a_line_are_learnt(folder):
    job, _ = start_table(folder, {"area": ROW + 40, "price": 3000 * ROW + 170_000})
    folder.run("train", "job.yaml", "--out", "whole", "--set", "train.epochs=8")
    assert head_of(job) == ("mse", 1)
    assert folder.evaluate("whole")["r2"] > 0.99


IMAGES = RANDOM.normal(size=(20, 2, 6, 6)).astype("float32")
ARRAYS = {
    "one-hot": ({"x": IMAGES[:, 0, 0], "y": np.eye(3)[ROW[:20] % 3]}, (SOFTMAX, 3)),
    "large codes": ({"x": IMAGES[:, 0, 0], "y": np.array(CODES)[ROW[:20] % 6]}, (SOFTMAX, 6)),
    "masks": ({"x": IMAGES, "y": RANDOM.choice([-100, 0, 1, 2, 3], (20, 6, 6))}, (SOFTMAX, 4)),
    "masks of two": ({"x": IMAGES, "y": IMAGES[:, 0] > 0}, (SIGMOID, 1)),
    "images": ({"x": IMAGES, "y": 1000 * IMAGES}, ("mse", 2)),
    "tags": ({"x": IMAGES[:, 0], "y": RANDOM.choice([-100, 0, 1, 2], (20, 6))}, (SOFTMAX, 3)),
    "tokens": ({"x": RANDOM.integers(0, 9, (20, 6)), "length": ROW[:20] % 6 + 1, "y": FLAG[:20]}, (SIGMOID, 1)),
    "columns": ({"a": np.where(ROW % 9, X, np.nan), "b": np.where(FLAG, "u", "v"), "y": X}, ("mse", 1)),
}


@pytest.mark.parametrize("kind", ARRAYS)
def test_the_head_suits_arrays(folder, kind):
    arrays, head = ARRAYS[kind]
    np.savez(folder / "a.npz", **arrays)
    job, _ = start(folder, "a.npz")
    assert head_of(job) == head
    assert np.isfinite(folder.predict("run", "--input", "a.npz")).all()


@pytest.mark.parametrize(
    ("columns", "cause"),
    [({"x": X, "label": 1}, "the same in"), ({"name": [f"n{i}" for i in ROW], "label": FLAG}, "no column left")],
)
def test_a_table_that_teaches_nothing_is_refused(folder, columns, cause):
    pd.DataFrame(columns).to_csv(folder / "t.csv", index=False)
    folder.refuses(["init", "t.csv"], cause)
