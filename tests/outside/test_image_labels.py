"""A table gives image files their labels by name."""

import numpy as np
import pytest
import yaml

from conftest import assert_same_model, csv_text, fitted
from test_images import SMALL, SOFTMAX, noise, save

KINDS = ["eel", "cat", "dog", "dog", "cat", "eel", "cat"]
ORDER = [4, 0, 6, 2, 5, 1, 3]
ROWS = [(f"{i:03}.png", KINDS[i]) for i in ORDER]


@pytest.fixture
def sorted_run(folder, random):
    for i in range(len(KINDS)):
        save(noise(random, 5, 5), folder / f"data/pets/{i:03}.png")
    np.save(folder / "kinds.npy", KINDS)
    return folder.train({"train": {"folder": "data/pets", "target": "kinds.npy"}}, SMALL, SOFTMAX)


def data_with(folder, rows, target="labels.csv", **keys):
    (folder / "labels.csv").write_text(csv_text(rows))
    return {"train": {"folder": "data/pets", "target": target}, **keys}


def test_names_as_people_write_them(folder, sorted_run):
    spellings = ["{:03}.png", "{:03}", "{}", "pets/{:03}.png", ".\\pets\\{:03}.png", "/gone/{:03}.png", "{:03}.jpg"]
    tables = [[("name", "kind"), *((form.format(i), KINDS[i]) for i in ORDER)] for form in spellings]
    tables += [ROWS, [("", "kind", "file"), *((row, kind, name) for row, (name, kind) in enumerate(ROWS))]]
    for rows in tables:
        assert_same_model(folder.train(data_with(folder, rows), SMALL, SOFTMAX), sorted_run)
        assert folder.evaluate(sorted_run, "--input", "data/pets", "--target", "labels.csv") == folder.evaluate(
            sorted_run, "--input", "data/pets/*.png", "--target", "kinds.npy")
    np.savez(folder / "labels.npz", files=[name for name, _ in ROWS], kinds=[kind for _, kind in ROWS])
    assert_same_model(folder.train(data_with(folder, [], "labels.npz"), SMALL, SOFTMAX), sorted_run)


def test_numbers_and_weights_follow_their_names(folder, random, sorted_run):
    y, w = random.normal(size=(7, 3)), random.uniform(1, 2, 7)
    want = folder.train({"train": {"folder": "data/pets", **folder.save(target=y, weight=w)}}, SMALL, "mse")
    rows = [("id", "a", "b", "c", "w"), *((i, *y[i], w[i]) for i in ORDER), (99, "", "", "", "")]
    data = data_with(folder, rows)
    data["train"]["weight"] = {"file": "labels.csv", "key": "w"}
    assert_same_model(folder.train(data, SMALL, "mse", ranks=2), want, 1e-6)


def test_rows_for_other_images_are_left_out(folder, sorted_run):
    rows = [("file", "kind"), ("other.png", "cow"), ("unseen.png", ""), *ROWS, ROWS[0]]
    run = folder.train(data_with(folder, rows), SMALL, SOFTMAX)
    assert "2 row(s) name no image" in folder.said and fitted(run)["classes"] == ["cat", "dog", "eel"]
    assert_same_model(run, sorted_run)


def test_an_image_with_a_gap_for_its_label_can_be_dropped(folder, sorted_run):
    rows = [("file", "age"), *((name, "" if name == "004.png" else 1) for name, _ in ROWS)]
    folder.refuses_data(data_with(folder, rows), "004.png", "data.missing")
    run = folder.train(data_with(folder, rows, missing="drop"), ["flatten", {"dense": {"units": 1}}], "mse")
    assert fitted(run)["examples"] == "6"


def test_what_cannot_be_matched_is_refused(folder, random, sorted_run):
    header = ("file", "kind")
    for rows, *parts in [
        ([header, *ROWS[1:]], "no row for", "004.png"),
        ([header, *ROWS, ("004.png", "eel")], "004.png", "differ"),
        ([header, ("004.png", "NA"), *ROWS[1:]], "no label for", "004.png"),
        ([("kind",), *((kind,) for kind in KINDS)], "file name"),
        ([("kind",), *((i,) for i in ORDER)], "file names"),
        ([("a", "b", "kind"), *((i, 6 - i, KINDS[i]) for i in ORDER)], "could each name", "ignore"),
    ]:
        folder.refuses_data(data_with(folder, rows), "labels.csv", *parts)
    save(noise(random, 5, 5), folder / "data/pets/more/004.png")
    folder.refuses_data(data_with(folder, [header, *ROWS]), "pets/004.png", "more/004.png")
    run = folder.train(data_with(folder, [header, *ROWS, ("more/004.png", "eel")]), SMALL, SOFTMAX)
    assert fitted(run)["examples"] == "8"


@pytest.mark.parametrize("labels, loss, classes", [
    (KINDS, SOFTMAX, ["cat", "dog", "eel"]),
    ([11, 211, 13, 13, 211, 11, 211], SOFTMAX, ["11", "13", "211"]),
    ([0.5, 1.25, 7, 3.5, 2, 9.75, 4], "mse", []),
])
def test_init_takes_a_table_of_labels(folder, random, labels, loss, classes):
    for i in range(21):
        save(noise(random, 9, 9), folder / f"pets/{i:03}.png")
    data_with(folder, [("file", "label"), *((f"{i:03}.png", labels[i % 7]) for i in reversed(range(21)))])
    folder.run("init", "pets", "--target", "labels.csv")
    assert yaml.safe_load((folder / "job.yaml").read_text())["loss"] == loss
    folder.run("train", "job.yaml", "--out", "run", "--set", "train.steps=2")
    assert fitted(folder / "run").get("classes", []) == classes
