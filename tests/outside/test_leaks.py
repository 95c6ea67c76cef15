"""A model is never scored on rows that it was trained on, nor on padding."""

import numpy as np
import pytest

from conftest import assert_same_model, csv_text
from test_units import logged


def write_rows(path, rows):
    path.write_text(csv_text([["x", "y"], *rows]))


def events(random, count):
    return [[random.normal(), i % 2] for i in range(count)]


def test_eval_scores_the_rows_that_were_held_out_or_refuses(folder, random):
    rows = events(random, 50)
    write_rows(folder / "t.csv", rows)
    run = folder.train({"train": {"file": "t.csv", "target": "y"}, "valid": 0.2})
    job = (run / "job.yaml").read_text()
    assert job.count("  seed: 0\n") == 1
    (run / "job.yaml").write_text(job.replace("  seed: 0\n", "  seed: 5\n"))
    write_rows(folder / "moved.csv", rows)
    write_rows(folder / "t.csv", sorted(rows))
    moved = ["--set", f"data.train.file={folder / 'moved.csv'}"]
    assert folder.evaluate(run, *moved)["loss"] == pytest.approx(logged(run, "valid_loss")[-1])
    for words in ([], [*moved, "--set", "data.valid=0.4"], [*moved, "--set", "data.test=0.1"]):
        folder.refuses(["eval", run, *words], "not those that training held out")


def test_a_run_that_starts_from_another_holds_out_the_same_rows(folder, random):
    write_rows(folder / "t.csv", events(random, 50))
    data = {"train": {"file": "t.csv", "target": "y"}, "valid": 0.2}
    first = folder.train(data, seed=3)
    assert folder.evaluate(folder.train(data, lr=0, init=str(first))) == folder.evaluate(first)


def test_files_of_valid_and_test_are_not_trained_on(folder, random):
    for name in "abcd":
        write_rows(folder / f"part-{name}.csv", events(random, 20))
    (folder / "link.csv").symlink_to("part-d.csv")
    scored = {"valid": "./part-b.csv", "test": "link.csv"}
    want = folder.train({"train": {"file": ["part-a.csv", "part-c.csv"], "target": "y"}, **scored})
    assert_same_model(folder.train({"train": {"file": "part-*.csv", "target": "y"}, **scored}), want)
    assert "not training on 'part-b.csv', 'part-d.csv'" in folder.said
    folder.refuses_data({"train": {"file": "part-*.csv", "target": "y"}, "valid": "*.csv"}, "all training files")

    run = folder.train({"train": {"file": "part-*.csv", "target": "y"}, "valid": "part-b.csv", "test": 0.25})
    figures = folder.evaluate(run)
    assert (figures["examples"], figures["loss"]) == (15, pytest.approx(logged(run, "test_loss")[0]))


def test_files_are_left_out_with_their_partners_and_token_files_too(folder, random):
    for i in range(3):
        np.save(folder / f"x{i}.npy", random.normal(size=(5 + i, 2)))
        np.save(folder / f"y{i}.npy", np.arange(5 + i) % 2)
        np.arange(41, dtype="u2").tofile(folder / f"tokens{i}.bin")
    folder.write_job({"train": {"input": "x*", "target": "y*"}, "valid": {"input": "x1.npy", "target": "y1.npy"}})
    assert "\n12 examples" in folder.run("check", "job.yaml")
    data = {"train": {"token_file": "tokens*.bin", "steps": 9}, "valid": {"token_file": "tokens0.bin"}}
    folder.write_job(data, [{"embedding": {"vocab": 41, "units": 2}}, "dense"], "softmax_cross_entropy")
    assert "\n9 examples" in folder.run("check", "job.yaml")


def test_one_archive_may_hold_several_sets(folder):
    for i in range(2):
        np.savez(folder / f"{i}.npz", a=np.ones((6, 2)), b=np.ones((3, 2)), p=np.ones(6), q=np.ones(3))
    train, valid = {"file": "*.npz", "input": "a", "target": "p"}, {"file": "0.npz", "input": "b", "target": "q"}
    folder.write_job({"train": train, "valid": valid})
    assert "\n12 examples" in folder.run("check", "job.yaml")


def test_a_model_that_was_trained_with_lengths_needs_them(folder, random):
    bare = folder.save(input=random.normal(size=(8, 5, 2)), target=np.arange(8) % 2)
    ragged, model = bare | folder.save(length=np.full(8, 2)), ["sequence_mean", {"dense": {"units": 1}}]
    run = folder.train({"train": ragged}, model)
    folder.refuses(["eval", run, "--input", "input.npy", "--target", "target.npy"], "trained with lengths", "--length")
    folder.refuses(["predict", run, "--input", "input.npy", "--output", "out.npy"], "trained with lengths")
    folder.write_job({"train": ragged, "test": bare}, model)
    folder.refuses(["check", "job.yaml"], "input.npy has no lengths")
