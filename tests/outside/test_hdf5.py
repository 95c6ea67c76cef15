"""HDF5 as h5py, hdf5plugin, PyTables, pandas and MATLAB write it: filters, links, virtual datasets and layouts."""

import subprocess

import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import pytest
import tables

from conftest import assert_same_model, fitted, open_files_limited_to

COUNT = 96


@pytest.fixture
def plain(folder, random):
    """x, y, a run that was trained on them as .npy files, and its scores."""
    x, y = random.integers(-4, 5, (COUNT, 3)).astype("f4"), random.integers(0, 2, COUNT)
    run = folder.train({"train": folder.save(input=x, target=y)})
    return x, y, run, folder.predict(run, "--input", "input.npy")


def test_each_filter_gives_the_same_values(folder, plain):
    x, _, run, scores = plain
    long = np.tile(x, (8, 1))  # which every filter can shorten, so that none is skipped
    filters = {"lzf": {"compression": "lzf"}, "lz4": hdf5plugin.LZ4(), "zstd": hdf5plugin.Zstd(),
               "blosc": hdf5plugin.Blosc(), "blosc_zstd": hdf5plugin.Blosc(cname="zstd")}
    for name, options in filters.items():
        for shuffle in (False, True):
            with h5py.File(folder / f"{name}{shuffle}.h5", "w") as out:
                stored = out.create_dataset("x", data=long, chunks=(500, 2), shuffle=shuffle, fletcher32=shuffle,
                                            **options)
                assert stored.id.get_chunk_info(0).filter_mask == 0
    for name in ["blosc", "blosc:lz4", "zlib"]:
        with tables.open_file(folder / f"tables-{name}.h5", "w") as out:
            out.create_carray("/", "x", obj=long, filters=tables.Filters(5, name))
    np.testing.assert_allclose(folder.predict(run, "--input", "*.h5"), np.tile(scores, (8 * 13, 1)), atol=1e-6)


def test_a_lacking_filter_and_a_damaged_chunk_are_named(folder):
    zeros = np.zeros((COUNT, 64), "f4")
    with h5py.File(folder / "d.h5", "w") as out:
        out.create_dataset("blosc2", data=zeros, **hdf5plugin.Blosc2())
        for name, options in {"lzf": {"compression": "lzf"}, "zstd": hdf5plugin.Zstd()}.items():
            dataset = out.create_dataset(name, data=zeros, chunks=zeros.shape, **options)
            dataset.id.write_direct_chunk((0, 0), b"\xff" * 9)
        out["y"] = np.zeros(COUNT)
    part = {"file": "d.h5", "target": "y"}
    folder.refuses_data({"train": {**part, "input": "blosc2"}}, "d.h5 (array blosc2)", "filter blosc2", "32026")
    for name in ["lzf", "zstd"]:
        folder.refuses_data({"train": {**part, "input": name}}, "d.h5", "copy it again")


def test_links_are_followed_and_count_once(folder, plain):
    x, y, run, _ = plain
    (folder / "in").mkdir()
    with h5py.File(folder / "in/far.h5", "w") as out:
        out["group/c"] = x[:, 2]
    with h5py.File(folder / "in/d.h5", "w") as out:
        out["data/a"], out["data/b"], out["data/y"] = x[:, 0], x[:, 1], y
        out["far"] = h5py.ExternalLink("far.h5", "/group")
        out["alias"], out["label"], out["data/up"] = map(h5py.SoftLink, ["/data/a", "/data/y", "/"])
        out["twice"] = out["data/b"]
    part = {"file": "in/d.h5", "target": "label"}
    linked = folder.train({"train": part})
    assert fitted(linked)["features"] == ["data/a", "data/b", "far/c"]
    assert_same_model(linked, run)

    (folder / "in/far.h5").unlink()
    folder.refuses_data({"train": part}, "(array far)", "'/group' in far.h5")
    folder.refuses(["predict", linked, "--input", "in/d.h5", "--output", "out.npy"], "far/c", "far.h5")
    folder.write_job({"train": {**part, "input": ["alias", "twice"]}})
    assert "[2]" in folder.run("check", "job.yaml")
    with h5py.File(folder / "in/d.h5", "a") as out:
        del out["data/y"]
    folder.refuses_data({"train": {**part, "ignore": ["far"]}}, "(array label)", "'/data/y'")


def write_virtual(folder, x, y, parts):
    (folder / "in").mkdir()
    layout = h5py.VirtualLayout(x.shape, x.dtype)
    for i, rows in enumerate(np.array_split(np.arange(len(x)), parts)):
        with h5py.File(folder / f"in/part{i}.h5", "w") as out:
            out.create_dataset("values", data=x[rows], compression="lzf")
        layout[rows[0]:rows[-1] + 1] = h5py.VirtualSource(f"part{i}.h5", "values", x[rows].shape)
    with h5py.File(folder / "in/all.h5", "w") as out:
        out.create_virtual_dataset("x", layout)
        out["y"] = y


def test_a_virtual_dataset_needs_each_of_its_sources(folder, plain):
    x, y, run, _ = plain
    write_virtual(folder, x, y, 3)
    data = {"train": {"file": "in/all.h5", "target": "y"}}
    assert_same_model(folder.train(data), run)
    with h5py.File(folder / "in/part1.h5", "w") as out:
        out["values"] = x[:5]
    folder.refuses_data(data, "all.h5 (array x)", "part1.h5", "[5, 3]")
    h5py.File(folder / "in/part1.h5", "w").close()
    folder.refuses_data(data, "part1.h5", "no dataset 'values'")
    (folder / "in/part1.h5").unlink()
    folder.refuses_data(data, "part1.h5 is missing")


def test_a_virtual_dataset_of_more_sources_than_may_be_open(folder, plain):
    x, y, run, scores = plain
    write_virtual(folder, np.tile(x, (5, 1)), np.tile(y, 5), 5 * COUNT)
    with open_files_limited_to(384):
        found = folder.predict(run, "--input", "in/all.h5", "--key", "x")
    np.testing.assert_allclose(found, np.tile(scores, (5, 1)), atol=1e-6)


def test_a_file_system_without_locks(folder, plain, monkeypatch):
    x, y, run, _ = plain
    write_virtual(folder, x, y, 2)
    with h5py.File(folder / "d.h5", "w") as out:
        out["x"], out["y"] = (h5py.ExternalLink("in/all.h5", key) for key in "xy")
    source = '#include <cerrno>\nextern "C" int flock(int, int) { errno = ENOLCK; return -1; }'
    subprocess.run(["c++", "-shared", "-fPIC", "-xc++", "-", "-o", folder / "flock.so"],
                   input=source, text=True, check=True)
    monkeypatch.setenv("LD_PRELOAD", str(folder / "flock.so"))
    assert_same_model(folder.train({"train": {"file": "d.h5", "target": "y"}}), run)


def write_matlab(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as out:
        out["#refs#/a"] = np.zeros(2)
        for name, (kind, value) in variables.items():
            out.create_dataset(name, data=value.T, compression="gzip").attrs["MATLAB_class"] = np.bytes_(kind)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def test_matlab_keeps_its_own_order_of_axes(folder, random, plain):
    x, y, run, _ = plain
    note = ("char", np.ones((1, COUNT), "u2"))
    write_matlab(folder / "d.mat", X=("single", x), y=("double", y[None] * 1.0),
                 note=note, rate=("double", np.ones((1, 1))))
    assert_same_model(folder.train({"train": {"file": "d.mat", "target": "y"}}), run)
    assert "'note' is left out" in folder.said and "'rate' is left out" in folder.said and "refs" not in folder.said

    steps, model = random.normal(size=(COUNT, 4, 3)), [{"gru": {"units": 1, "output": "last"}}]
    write_matlab(folder / "d.mat", X=("double", steps), y=("logical", y[:, None].astype("u1")))
    assert_same_model(folder.train({"train": {"file": "d.mat", "target": "y"}}, model),
                      folder.train({"train": folder.save(input=steps, target=y)}, model))

    with h5py.File(folder / "d.dat", "w", userblock_size=2048) as out:
        out["x"], out["y"] = x, y
    assert_same_model(folder.train({"train": {"file": "d.dat", "target": "y"}}), run)
    (folder / "old.mat").write_bytes(b"MATLAB 5.0 MAT-file".ljust(128))
    folder.refuses_data({"train": {"file": "old.mat", "target": "y"}}, "-v7.3")


def frame_of(x, y):
    return pd.DataFrame({"pt": x[:, 0], "n": x[:, 1].astype(int), "dE/dx": x[:, 2], "label": y.astype(bool)})


def test_a_frame_goes_by_its_columns_names(folder, plain):
    x, y, run, scores = plain
    frame = frame_of(x, y).set_axis(np.arange(COUNT) * 7)
    frame.to_hdf(folder / "packed.h5", key="df", complib="blosc", complevel=5)
    assert_same_model(folder.train({"train": {"file": "packed.h5", "target": "label"}}), run)
    frame = frame.assign(day=pd.Timestamp("2020-01-01"), note="text")
    frame.to_hdf(folder / "a.h5", key="df")
    named = folder.train({"train": {"file": "a.h5", "target": "label"}})
    assert all(f"'df/{name}' is left out" in folder.said for name in ["day", "note", "index"])
    assert_same_model(named, run)
    folder.refuses_data({"train": {"file": "a.h5", "target": "note"}}, "pickled", "data_columns=True")
    folder.run("init", "a.h5", "--target", "label", "--output", "start.yaml")
    assert "[3]" in folder.run("check", "start.yaml")

    frame[frame.columns[::-1]].to_hdf(folder / "b.h5", key="other/key")
    folder.run("predict", named, "--input", "b.h5", "--output", "out.csv", "--keep", "index")
    np.testing.assert_allclose(np.loadtxt(folder / "out.csv", delimiter=",", skiprows=1),
                               np.c_[frame.index, scores], atol=1e-5)


def test_a_frame_in_table_format_needs_its_columns_as_fields(folder, plain):
    x, y, run, scores = plain
    frame = frame_of(x, y).rename(columns={"dE/dx": "loss"}).assign(label=np.array(["bkg", "sig"])[y])
    data = {"train": {"file": "a.h5", "target": "label"}}
    frame.to_hdf(folder / "a.h5", key="df", format="table", data_columns=True)
    named = folder.train(data)
    assert_same_model(named, run)
    frame[frame.columns[::-1]].to_hdf(folder / "b.h5", key="df", format="table", data_columns=True)
    np.testing.assert_array_equal(folder.predict(named, "--input", "b.h5"), scores)

    for columns in [None, ["pt", "label"]]:
        frame.to_hdf(folder / "a.h5", key="df", mode="w", format="table", data_columns=columns)
        folder.refuses_data(data, "pickled", "data_columns=True")
    frame.astype({"label": "category"}).to_hdf(folder / "a.h5", key="df", mode="w", format="table", data_columns=True)
    folder.refuses_data(data, "df/label", "categories")


def test_a_run_of_format_1_resumes_with_the_fields_that_it_had(folder, plain):
    x, y, _, _ = plain
    jets = np.zeros(COUNT, [("a", "f4"), ("p", "f4", 2), ("y", "i4")])
    jets["a"], jets["p"], jets["y"] = x[:, 0], x[:, 1:], y
    data = {"train": {"file": "d.h5", "target": "jets/y"}}
    with h5py.File(folder / "d.h5", "w") as out:
        out["jets"] = jets[["a", "y"]]
    run = folder.train(data)
    (run / "job.yaml").write_text((run / "job.yaml").read_text().replace("format: 2", "format: 1"))
    with h5py.File(folder / "d.h5", "w") as out:
        out["jets"], out["link"] = jets, h5py.SoftLink("/nowhere")
    folder.run("train", "job.yaml", "--out", run, "--set", "train.epochs=3")
    assert fitted(run)["features"] == ["jets/a"]
