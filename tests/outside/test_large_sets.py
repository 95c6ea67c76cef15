"""Sets that are too large to load whole, or that have more files than may be open."""

import os
import shutil
import subprocess
import time

import h5py
import numpy as np
import pytest

from conftest import DEVICE, PROGRAM, assert_same_model, open_files_limited_to

WIDTH, PERIOD, REPEATS = 1024, 997, 70  # 273 MiB of float32
LINEAR = [{"dense": {"units": 1}}]


def write_repeated(path, records, **options):
    with h5py.File(path, "w", userblock_size=512) as out:
        jets = out.create_dataset("jets", (PERIOD * REPEATS,), records.dtype, **options)
        for start in range(0, len(jets), PERIOD):
            jets[start:start + PERIOD] = records


@pytest.fixture
def records(random):
    jets = np.zeros(PERIOD, [("a", "f4"), ("unused", "i2"), ("p", "f4", WIDTH - 1), ("y", "i1")])
    jets["a"], jets["y"] = random.normal(size=PERIOD), random.integers(0, 2, PERIOD)
    jets["p"][:, ::100] = random.normal(size=(PERIOD, 11))
    return jets


def start(folder, *words):
    return subprocess.Popen([PROGRAM, *words, "--device", DEVICE], cwd=folder.path, stdout=subprocess.DEVNULL,
                            stderr=subprocess.PIPE, text=True)


def peak_bytes(folder, *words):
    with start(folder, *words) as process:
        peak = 0
        while process.poll() is None:
            with open(f"/proc/{process.pid}/status") as status:
                peak = max([peak, *(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))])
            time.sleep(0.01)
        assert process.returncode == 0, process.stderr.read()
    return peak


def test_a_large_dataset_is_streamed_with_the_same_result(folder, records, monkeypatch):
    (folder / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder / "scratch"))
    x, y = np.c_[records["a"], records["p"]], records["y"]
    repeated = folder.save(input=np.tile(x, (REPEATS, 1)), target=np.tile(y, REPEATS))
    plain = folder.train({"train": repeated}, LINEAR, steps=20)
    np.savez(folder / "small.npz", jets=records)
    part = {"target": "y", "ignore": ["unused"]}
    folder.write_job({"train": {"file": "small.npz", **part}}, LINEAR, steps=20)
    least = peak_bytes(folder, "train", "job.yaml", "--out", "small")

    for name, options in {"whole": {}, "chunked": {"chunks": (100,), "compression": "lzf"}}.items():
        write_repeated(folder / "d.h5", records, **options)
        folder.write_job({"train": {"file": "d.h5", **part}}, LINEAR, steps=20)
        if DEVICE == "cpu":
            assert peak_bytes(folder, "train", "job.yaml", "--out", name) < least + x.nbytes * REPEATS / 3
            assert_same_model(folder / name, plain)
    assert_same_model(folder.train({"train": {"file": "d.h5", **part}}, LINEAR, steps=20, ranks=2), plain, 1e-6)
    assert not list((folder / "scratch").glob("lockstep*"))
    (folder / "input.npy").unlink()


@pytest.mark.skipif(DEVICE != "cpu", reason="a GPU would hold the whole set")
def test_a_file_that_is_cut_while_it_is_streamed_is_named(folder, records):
    write_repeated(folder / "d.h5", records)
    folder.write_job({"train": {"file": "d.h5", "target": "y"}}, LINEAR, epochs=1000)
    log = folder / "run/metrics.jsonl"
    with start(folder, "train", "job.yaml", "--out", "run") as process:
        try:
            while process.poll() is None and not (log.exists() and "step" in log.read_text()):
                time.sleep(0.01)
            os.truncate(folder / "d.h5", 4096)
            said = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 1 and "d.h5 changed while it was in use" in said, said
    assert list((folder / "run/checkpoints").glob("*.safetensors"))


@pytest.mark.parametrize("form", ["csv", "npy", "npz", "h5"])
def test_more_files_than_may_be_open_keep_their_columns(folder, form):
    files, rows = 200, np.array([(7, 0.5, 0), (8, -1.5, 1)], [("id", "i4"), ("x", "f4"), ("y", "i1")])
    first = folder / f"d.{form}"
    if form == "csv":
        np.savetxt(first, rows, "%s", ",", header="id,x,y", comments="")
    elif form == "h5":
        with h5py.File(first, "w") as out:
            out["rows"] = rows
    else:
        (np.save if form == "npy" else np.savez)(first, rows)
    for i in range(files):
        shutil.copy(first, folder / f"part{i}.{form}")
    with open_files_limited_to(128):
        run = folder.train({"train": {"file": f"part*.{form}", "target": "y", "ignore": ["id"]}})
        folder.run("predict", run, "--input", f"part*.{form}", "--output", "out.csv", "--keep", "id")
    expected = np.c_[rows["id"], folder.predict(run, "--input", first)]
    np.testing.assert_allclose(np.loadtxt(folder / "out.csv", delimiter=",", skiprows=1),
                               np.tile(expected, (files, 1)), atol=1e-5)
