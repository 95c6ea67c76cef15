"""Tables as people save them, and sets made of several files."""

import csv
import gzip
import os
import signal
import subprocess
import time

import numpy as np
import pytest

from conftest import MPIRUN, PROGRAM, assert_same_model, csv_text, fitted, mlp, weights_of

COUNT = 300
HEADER = ["pt", "eta", "w", "label"]
NUMBERS = np.random.default_rng(1).normal([50, 0, 1], [20, 1, 0.6], (COUNT, 3)).round(3)
ROWS = [[*row, "signal" if row[1] > 0 else "background"] for row in NUMBERS.tolist()]
CLEAN = csv_text([HEADER, *ROWS])
TABLE = {"file": "events.csv", "target": "label", "weight": "w"}
BY_NUMBER = {"file": "events.csv", "target": 3, "weight": 2}

FORMS = {
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "semicolons with points": CLEAN.replace(",", ";"),
    "quoted decimal commas": csv_text([[f'"{cell}"'.replace(".", ",") for cell in row] for row in [HEADER, *ROWS]]),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN[:-1],
    "spaces": CLEAN.replace(",", " ,  "),
    "blank rows": "\n" + CLEAN.replace("l\n", "l\n\n,,,\n  \n"),
    "title": "Run 12, skimmed\nExported by Ann\n\n" + CLEAN,
    "padded title": "Events,,,\n,,,\n" + CLEAN,
    "stray quote": CLEAN.replace(",signal", ',"signal', 1),
    "full stop": CLEAN.replace(",signal", ",signal.", 1),
    "upper case": CLEAN.replace("pt,eta,w,label", "PT,Eta,W,LABEL"),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "row index": csv_text([["", *HEADER], *([i, *row] for i, row in enumerate(ROWS))]),
    "savetxt": "# " + CLEAN.replace(",", " "),
}


@pytest.fixture
def clean(folder):
    (folder / "events.csv").write_text(CLEAN)
    return folder.train({"train": TABLE})


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_reads_as_the_clean_table(folder, clean, form):
    (folder / "events.csv").write_bytes(FORMS[form].encode())
    assert_same_model(folder.train({"train": TABLE}), clean)
    assert_same_model(folder.train({"train": BY_NUMBER if form != "row index" else TABLE}), clean)


def test_gzip_and_no_header(folder, clean):
    (folder / "events.csv.gz").write_bytes(gzip.compress(csv_text(ROWS).encode()))
    assert_same_model(folder.train({"train": {**BY_NUMBER, "file": "events.csv.gz"}}), clean)


def test_a_table_is_its_standardised_numbers(folder, clean):
    features = NUMBERS[:, :2]
    arrays = folder.save(
        input=(features - features.mean(0)) / features.std(0), target=NUMBERS[:, 1] > 0, weight=NUMBERS[:, 2]
    )
    assert_same_model(folder.train({"train": arrays}), clean, 1e-6)
    assert fitted(clean)["classes"] == ["background", "signal"]


def with_cell(row, column, text):
    rows = [list(cells) for cells in ROWS]
    rows[row][column] = text
    return rows


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (csv_text([HEADER, *with_cell(250, 1, "")]), ["events.csv, line 252 (row 251), column 'eta'", "empty"]),
        (csv_text([HEADER, *with_cell(0, 0, "n/a")]), ["line 2 (row 1), column 'pt'", "'n/a'", "data.missing"]),
        (csv_text([HEADER, *with_cell(7, 0, "NaN")]), ["row 8", "'NaN'"]),
        (csv_text([HEADER, *with_cell(7, 3, "")]), ["row 8", "column 'label'"]),
        (csv_text([HEADER, *with_cell(7, 3, "1")]), ["row 8", "data.classes"]),
        (csv_text([HEADER, *with_cell(7, 3, "singal")]), ["3 classes", "'singal'"]),
        (csv_text([HEADER, *with_cell(7, 0, '"1,234"')]), ["row 8", "thousands"]),
        (csv_text([HEADER, *with_cell(7, 0, '"50')]), ["line 9", "'\"50'"]),
        (CLEAN + "1,2\n", ["line 302", "2 cells"]),
        (CLEAN + "1,2,3,signal,5\n", ["line 302", "5 cells"]),
        (CLEAN.replace("pt,", "eta,"), ["'eta' more than once"]),
        (CLEAN.replace("label", "kind"), ["no column 'label'", "'kind'"]),
        (csv_text([HEADER]), ["no rows"]),
        (csv_text([range(3), *NUMBERS.astype(int) % 5]), ["data.header"]),
        ("pt\teta\tw\tlabel\n1,234\t2\t1\t0\n", ["'1,234'", "data.decimal"]),
        ("pt;eta;w;label\n1.234;2;1;0\n", ["'1.234'", "data.decimal"]),
        (CLEAN.encode("utf-16").decode("latin-1"), ["UTF-8"]),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_a_fault_is_named(folder, text, parts):
    (folder / "events.csv").write_bytes(text.encode("latin-1"))
    folder.refuses_data({"train": TABLE}, *parts)


def test_a_bad_first_row_is_no_header_and_is_named_once_on_three_ranks(folder):
    (folder / "events.csv").write_text(csv_text(with_cell(0, 0, "?")))
    folder.refuses_data({"train": BY_NUMBER}, "line 1 (row 1), column 0", ranks=3)


def test_dropping_and_filling_are_reported(folder):
    for missing, mended, word in [
        ("drop", ROWS[:9] + ROWS[10:], "dropped 1"),
        ({"fill": -1}, with_cell(9, 1, -1), "filled 1"),
    ]:
        (folder / "events.csv").write_text(csv_text([HEADER, *mended]))
        expected = folder.train({"train": TABLE})
        (folder / "events.csv").write_text(csv_text([HEADER, *with_cell(9, 1, "")]))
        run = folder.train({"train": TABLE, "missing": missing}, ranks=2)
        assert folder.said.count(word) == 1
        assert_same_model(run, expected, 1e-6)
        if missing == "drop":
            folder.refuses(["predict", run, "--input", "events.csv", "--output", "out.csv"], "row 10")
            assert len(folder.predict(run, "--input", "events.csv", "--set", "data.missing=mean")) == COUNT
        else:
            assert len(folder.predict(run, "--input", "events.csv")) == COUNT


def test_files_with_constant_labels_are_one_table(folder):
    ordered = sorted(ROWS, key=lambda row: row[3], reverse=True)
    signal = sum(row[3] == "signal" for row in ROWS)
    (folder / "events.csv").write_text(csv_text([HEADER, *ordered]))
    (folder / "s.csv").write_text(csv_text(row[:3] for row in [HEADER, *ordered[:signal]]))
    (folder / "b1.csv").write_text(csv_text(row[2::-1] for row in [HEADER, *ordered[signal:-20]]))
    (folder / "b2.csv").write_text(csv_text(row[:3] for row in [HEADER, *ordered[-20:]]))
    parts = [
        {"file": "s.csv", "label": "signal", "weight": "w"},
        {"file": "b*.csv", "label": "background", "weight": "w"},
    ]
    run = folder.train({"train": parts, "valid": 0.2}, ranks=3)
    assert_same_model(run, folder.train({"train": TABLE, "valid": 0.2}), 1e-6)
    labelled = folder.evaluate(
        run, "--input", "s.csv", "--label", "signal", "--input", "b*.csv", "--label", "background"
    )
    assert labelled == folder.evaluate(run, "--input", "events.csv", "--target", "label")


def test_held_out_sets_are_apart_and_leave_the_scaling_alone(folder):
    powers = 2.0 ** np.arange(20)  # a sum of these tells which rows it has
    (folder / "events.csv").write_text(csv_text([["x", "w", "y"], *zip(powers, powers, [0, 1] * 10, strict=True)]))
    data = {"train": {"file": "events.csv", "target": "y", "weight": "w"}, "valid": 0.2, "test": 0.3}
    run = folder.train(data, lr=0)
    train = round(float(fitted(run)["mean"][0]) * 10)
    test = round(np.sum(folder.evaluate(run)["confusion"]))
    assert (train.bit_count(), test.bit_count(), train & test) == (10, 6, 0)
    assert fitted(folder.train(data, lr=0, seed=1))["mean"] != fitted(run)["mean"]


def test_balancing_and_dropping_negative_weights(folder):
    labels, weights = NUMBERS[:, 1] > 0.5, NUMBERS[:, 2]
    kept = weights >= 0
    assert not kept.all()
    given = {"train": folder.save(input=NUMBERS[:, :2] / 50, target=labels, weight=weights)}
    plain, run = folder.train(given), folder.train({**given, "balance": True, "negative_weights": "drop"})
    assert f"dropped {COUNT - kept.sum()}" in folder.said
    labels, weights = labels[kept], weights[kept]
    balanced = weights * weights.sum() / 2 / np.bincount(labels, weights)[labels.astype(int)]
    assert_same_model(
        folder.train({"train": folder.save(input=NUMBERS[kept, :2] / 50, target=labels, weight=balanced)}), run, 1e-6
    )
    assert np.abs(weights_of(plain) - weights_of(run)).max() > 1e-3


def test_predict_matches_columns_by_name_and_keeps_ids_without_the_training_data(folder, clean):
    expected = folder.predict(clean, "--input", "events.csv")
    (folder / "events.csv").unlink()
    ids = [str(2**63 - 1 - i) for i in range(COUNT)]
    notes = ['a "b", c\nd', "=1+1", "007", "-5", *["é"] * (COUNT - 4)]
    with open(folder / "new.csv", "w", newline="") as file:
        csv.writer(file).writerows(
            [["note", "ETA", "id", "pt"], *zip(notes, NUMBERS[:, 1], ids, NUMBERS[:, 0], strict=True)]
        )
    folder.run("predict", clean, "--input", "new.csv", "--output", "out.csv", "--keep", "id", "--keep", "note", ranks=3)
    with open(folder / "out.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["id", "note", "signal"]
    assert [row[0] for row in rows] == ids
    assert [row[1] for row in rows] == [notes[0], "'=1+1", *notes[2:]]
    np.testing.assert_allclose([[float(row[2])] for row in rows], expected, atol=1e-6)

    (folder / "bare.csv").write_text(csv_text(NUMBERS[:, :2]))
    np.testing.assert_array_equal(folder.predict(clean, "--input", "bare.csv"), expected)
    (folder / "other.csv").write_text("pt,phi\n1,2\n")
    folder.refuses(["predict", clean, "--input", "other.csv", "--output", "out.csv"], "no column 'eta'")
    folder.refuses(["predict", clean, "--input", "new.csv", "--output", "new.csv"], "overwrite")


def test_a_run_resumes_only_with_the_same_table(folder, clean):
    whole = folder.train({"train": TABLE, "valid": 0.2}, epochs=4)
    run = folder.train({"train": TABLE, "valid": 0.2})
    longer = ["train", "job.yaml", "--out", run, "--set", "train.epochs=4"]
    (folder / "events.csv").write_text(csv_text([HEADER, *with_cell(5, 0, 1)]))
    folder.refuses(longer, "different job")
    (folder / "events.csv").write_text(CLEAN.replace("signal", "higgs"))
    folder.refuses(longer, "data.classes")
    (folder / "events.csv").write_text(FORMS["decimal commas"])
    assert "Resuming" in folder.run(*longer)
    assert_same_model(run, whole)


def test_only_one_rank_of_a_host_reads_a_large_table(folder):
    (folder / "events.csv").write_text(csv_text([HEADER]) + csv_text(ROWS) * 2000)
    size = (folder / "events.csv").stat().st_size
    folder.write_job({"train": TABLE}, mlp(1))
    # A shell's count of bytes read includes that of the children that it has waited for.
    script = '"$0" check job.yaml --device cpu >/dev/null && grep rchar /proc/$$/io; true'
    counts = subprocess.check_output([*MPIRUN, "3", "sh", "-c", script, os.fspath(PROGRAM)], cwd=folder.path, text=True)
    assert sorted(int(line.split()[1]) > size for line in counts.splitlines()) == [False, False, True]


@pytest.mark.parametrize("request_to_stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_prediction_leaves_the_earlier_file(folder, clean, request_to_stop):
    np.save(folder / "many.npy", np.zeros((2_000_000, 2), "float32"))
    (folder / "out.csv").write_text("earlier scores")
    command = [PROGRAM, "predict", clean, "--input", "many.npy", "--output", "out.csv", "--device", "cpu"]
    with subprocess.Popen(command, cwd=folder.path, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(folder.path.glob("out.csv.*")):
            time.sleep(0.001)
        process.send_signal(request_to_stop)
        assert "stopped on request" in process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert [path.read_text() for path in folder.path.glob("out.csv*")] == ["earlier scores"]
