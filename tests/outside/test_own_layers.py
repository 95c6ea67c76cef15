"""The commands and ONNX Runtime on runs made in C++, against what the program that made them predicts."""

import json
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from PIL import Image

from conftest import MPIRUN, PROGRAM, Folder, assert_same_model, csv_text, fitted
from test_onnx import examples, exported
from test_onnx_graphs import block, dense, outputs, ragged

OWN_LAYERS = PROGRAM.parent / "tests/own_layers"

# The shapes of an example and of its target, with T for the steps, and the examples and steps of each later set.
SEQUENCES = [(1, 1), (13, 9), (3, 2)]
MODELS = {
    "functions": ("6", "2", [(1, 0), (13, 0)]),
    "any_rank": ("T 4", "T 2", SEQUENCES),
    "hashed_tokens": ("T", "T", SEQUENCES),
    "gated_image": ("3 6 8", "2 3 4", [(1, 0), (13, 0)]),
    "patched": ("3 6 8", "2", [(1, 0), (13, 0)]),
    "encoder_decoder": ("T", "3", SEQUENCES),
    "windowed": ("T 3", "2", [(13, 7)]),
    "unrolled": ("T 3", "2", [(13, 5)]),
}


class Run(Folder):
    """A folder with sets named 0, 1 and so on. The program trains on the first."""

    def __init__(self, path):
        super().__init__(path)
        self.sets = []

    def new_set(self, given=None):
        path = self / str(len(self.sets))
        path.mkdir()
        self.sets.append(given)
        return path

    def add_arrays(self, random, shape, target, count, steps):
        given = examples(random, shape, count, steps)
        if len(shape.split()) == 3:
            given = {"input": random.integers(0, 256, given["input"].shape, "u1")}
        sizes = [steps if size == "T" else int(size) for size in target.split()]
        Folder(self.new_set(given)).save(**given, target=random.integers(0, 11, [count, *sizes]))

    def make(self, model, ranks=1):
        command = [*([*MPIRUN, str(ranks)] if ranks > 1 else []), OWN_LAYERS, model, *map(str, range(len(self.sets)))]
        done = subprocess.run(command, cwd=self.path, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def words(self, index):
        return [word for role in self.sets[index] for word in (f"--{role}", f"{index}/{role}.npy")]

    def wanted(self, index, name="fp32"):
        return np.load(self / f"{index}/{name}.npy")

    def assert_scores_alike(self, index, *words):
        got = self.evaluate("run", *words)["job_loss"]
        assert got == pytest.approx(float((self / f"{index}/loss.txt").read_text()), rel=1e-6)


def assert_close(got, want):
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-4, equal_nan=False, strict=True)


def assert_same(got, want):
    assert np.isfinite(want).all()
    np.testing.assert_array_equal(got, want, strict=True)


def text_run(run, random, model="text"):
    for line in ("to be or not to be\n", "not to be or to be\n"):
        (run.new_set() / "data").write_text(line * 20)
    tokens = random.integers(0, 5, (3, 9))
    Folder(run.new_set({"input": tokens})).save(input=tokens, target=tokens)
    run.make(model)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Makes each model's run once."""
    runs = {}

    def run_of(name):
        if name not in runs:
            run, random = Run(tmp_path_factory.mktemp(name)), np.random.default_rng(0)
            if name == "text":
                text_run(run, random)
            else:
                shape, target, sizes = MODELS[name]
                for count, steps in [(16, 5), *sizes]:
                    run.add_arrays(random, shape, target, count, steps)
                run.make(name)
            runs[name] = run
        return runs[name]

    return run_of


@pytest.mark.parametrize("name", MODELS)
def test_the_commands_give_what_the_program_does(made, name):
    run = made(name)
    session = exported(run, "run")
    for index in range(1, len(run.sets)):
        assert_same(run.predict("run", *run.words(index)), run.wanted(index))
        assert_close(session.run(None, run.sets[index])[0], run.wanted(index))
    assert_same(run.predict("run", *run.words(index), "--set", "train.precision=bf16"), run.wanted(index, "bf16"))
    assert not np.array_equal(run.wanted(index, "bf16"), run.wanted(index))
    run.assert_scores_alike(index, *run.words(index), "--target", f"{index}/target.npy")


def test_the_link_of_an_own_loss(made):
    run = made("functions")
    want = run.wanted(2, "probabilities")
    assert_close(want, 1 - np.exp(-np.exp(run.wanted(2))))
    assert_close(run.predict("run", *run.words(2), "--probabilities", ranks=2), want)
    assert_close(exported(run, "run", "--probabilities").run(None, run.sets[2])[0], want)


def test_a_stateful_layer_on_a_text(made):
    run = made("text")
    run.assert_scores_alike(1, "--input", "1/data")
    assert run.run("generate", "run", "--prompt", "to be", "--tokens", 12).strip() == (
        (run / "1/generated.txt").read_text().strip()
    )
    assert_same(run.predict("run", *run.words(2)), run.wanted(2))
    assert_close(exported(run, "run").run(None, run.sets[2])[0], run.wanted(2))


def test_blocks_with_a_named_head_generate_text(tmp_path, random):
    run = Run(tmp_path)
    text_run(run, random, "text_blocks")
    assert run.run("generate", "run", "--prompt", "to be", "--tokens", 12).strip() == (
        (run / "1/generated.txt").read_text().strip()
    )
    run.assert_scores_alike(1, "--input", "1/data")
    assert_close(outputs(exported(run, "run"), run.sets[2])["next"], run.wanted(2))


def tagger_run(path, ranks):
    path.mkdir()
    run, random = Run(path), np.random.default_rng(0)
    for count, tracks, words in [(7, 5, 5), (11, 8, 2)]:
        given = ragged(random, "tracks", count, tracks, 2) | ragged(random, "words", count, words)
        given["jet"] = random.normal(9, 2, (count, 3)).astype("f4")
        arrays = given | {"origin": random.integers(-1, 3, (count, tracks)), "mass": random.normal(80, 9, count)}
        folder = Folder(run.new_set(given))
        folder.save(**arrays)
        np.savez(folder / "all.npz", **arrays)
    run.make("tagger", ranks)
    return run


def test_named_inputs_and_heads(tmp_path):
    run = tagger_run(tmp_path / "one", 1)
    assert_same_model(tagger_run(tmp_path / "three", 3) / "run", run / "run", 1e-6)
    want = np.load(run / "1/fp32.npz")
    lengths = {"tracks": "tracks_length", "words": "words_length"}
    given = ["--input", "1/all.npz", *(word for pair in lengths.items() for word in ("--length", "=".join(pair)))]

    def assert_predicts_alike(folder):
        run.run("predict", folder, *given, "--output", "out.npz", "--set", "train.micro_batch=8")
        for head in ("origin", "mass"):
            assert_same(np.load(run / "out.npz")[head], want[head])

    assert_predicts_alike("run")
    assert run.evaluate("run", *given)["loss"] == pytest.approx(float((run / "1/loss.txt").read_text()), rel=1e-6)
    got = outputs(exported(run, "run"), run.sets[1])
    for head in ("origin", "mass"):
        assert_close(got[head], want[head])

    # A job file that starts from the run takes over the scaling of each input and head.
    words = [{"embedding": {"vocab": 11, "units": 4}}, {"positions": {"steps": 9}}, "sequence_mean"]
    model = {"encoded": block(["tracks", "jet"], dense(4), "tanh"), "read": block("words", *words),
             "origin": block(["encoded", "read"], dense(3)), "mass": block("encoded", "sequence_mean", dense(1))}
    roles = {"file": "1/all.npz", "inputs": {name: name for name in ("jet", "tracks", "words")}, "lengths": lengths,
             "targets": {"origin": "origin", "mass": "mass"}}
    loss = {"origin": {"softmax_cross_entropy": {"ignore": -1}}, "mass": "mse"}
    assert_predicts_alike(run.train({"train": roles}, model, loss, 0, init="run", batch=8))


def test_the_models_use_every_operation(made):
    used = set()
    for name in [*MODELS, "text"]:
        saved = json.loads((made(name) / "run/lockstep_model.json").read_text())
        used |= {op["name"] for op in saved["content"]["forward"]["graphs"][0]["operations"]}
    only_in_training = {"activation_slope", "dropout_mask"}
    assert used == set(subprocess.check_output([OWN_LAYERS], text=True).split()) - only_in_training


@pytest.mark.parametrize("name, steps, limit", [("windowed", 8, "at most 7"), ("unrolled", 6, "exactly 5")])
def test_steps_that_the_graph_does_not_hold_for(made, random, name, steps, limit):
    run = made(name)
    given = examples(random, MODELS[name][0], 2, steps)
    words = [word for role, file in run.save(**given).items() for word in (f"--{role}", file)]
    run.refuses(["predict", "run", *words, "--output", "out.npy"], f"{limit} steps, not {steps}")
    with pytest.raises(InvalidArgument):
        exported(run, "run").run(None, given)


def test_what_such_a_run_lacks(made):
    run = made("any_rank")
    run.refuses(["eval", "run"], "made in C++", "--input")
    run.refuses(["predict", "run", "--input", "1/input.npy", "--output", "out.npy"], "--length")
    run.refuses(["export", "run", "model.onnx", "--set", "model.1.dense.units=3"], "model", "made in C++")


def test_an_operation_of_the_programs_own(tmp_path, random):
    run = Run(tmp_path)
    for count in (16, 3):
        run.add_arrays(random, "4", "2", count, 0)
    assert "operation double of layer 1 (opaque) has no ONNX form" in run.make("opaque")
    for words in (["predict", "run", *run.words(1), "--output", "out.npy"], ["export", "run", "model.onnx"]):
        run.refuses(words, "could not be saved", "layer 1 (opaque)", "double")
    assert_close(onnxruntime.InferenceSession(run / "own.onnx").run(None, run.sets[1])[0], run.wanted(1))
    assert "Sum" in {node.op_type for node in onnx.load(run / "own.onnx").graph.node}


def test_an_unfinished_run_on_the_programs_own_batches(tmp_path, random):
    run = Run(tmp_path)
    for count in (8, 11):
        run.add_arrays(random, "6", "2", count, 0)
    run.make("stepped")
    assert not (run / "run/model.safetensors").exists()
    assert_same(run.predict("run", *run.words(1)), run.wanted(1))
    assert_close(exported(run, "run").run(None, run.sets[1])[0], run.wanted(1))


def test_a_finished_run_gets_the_saved_model_that_it_lacks(made):
    run = made("unrolled")
    saved = (run / "run/lockstep_model.json").read_bytes()
    (run / "run/lockstep_model.json").unlink()
    run.refuses(["export", "run", "model.onnx"], "lockstep_model.json", "start it again")
    assert "already holds" in run.make("unrolled")
    assert (run / "run/lockstep_model.json").read_bytes() == saved


def test_a_job_file_that_names_a_layer_of_the_programs_own(tmp_path, random):
    run = Run(tmp_path)
    for count in (16, 3):
        run.add_arrays(random, "4", "2", count, 0)
    data = {"train": {"input": "0/input.npy", "target": "0/target.npy"}, "standardize": True}
    run.write_job(data, [{"dense": {"units": 3}}, "sine", {"dense": {"units": 2}}], "mse")
    run.make("registered")
    assert_same(run.predict("run", *run.words(1)), run.wanted(1))


def test_a_table_keeps_its_features_classes_and_filling(tmp_path, random):
    run = Run(tmp_path)
    rows = [[f"{random.normal(100, 9):.3f}", ("red", "blue")[i % 2], ("yes", "no")[i % 3 > 0]] for i in range(16)]
    rows[3][0] = ""
    header = [["gr\xf6\xdfe", "colour", "label"]]
    for order in (slice(None), slice(None, None, -1)):
        (run.new_set() / "data").write_text(csv_text(row[order] for row in header + rows), "latin-1")
    run.make("table")
    assert_same(run.predict("run", "--input", "0/data"), run.wanted(1))
    assert run.evaluate("run", "--input", "1/data", "--target", "label")["classes"] == ["no", "yes"]
    raw = np.array([[float(size or "nan"), colour == "red"] for size, colour, _ in rows], "f4")
    assert_close(exported(run, "run").run(None, {"input": raw})[0], run.wanted(1))

    # A job file that starts from the run takes over its scaling and its filling.
    model = [{"dense": {"units": 4}}, "mish", {"dense": {"units": 2}}]
    data = {"train": {"file": "1/data", "target": "label"}}
    tuned = run.train(data, model, "softmax_cross_entropy", 0, init="run", batch=8)
    assert fitted(tuned)["inherited"] == "true"
    assert_same(run.predict(tuned, "--input", "0/data"), run.wanted(1))


def test_pictures_are_framed_as_in_training(tmp_path, random):
    run = Run(tmp_path)
    for _ in range(2):
        path = run.new_set()
        for index in range(8):
            (path / f"data/{index % 2}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.integers(0, 256, (12, 16, 3), "u1")).save(path / f"data/{index % 2}/{index}.png")
    run.make("pictures")
    assert_same(run.predict("run", "--input", "1/data"), run.wanted(1))
