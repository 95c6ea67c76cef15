""".npz and HDF5 files as NumPy and h5py write them."""

import h5py
import numpy as np
import pytest

from conftest import assert_same_model, fitted

COUNT, STEPS = 70, 6
GRU = [{"gru": {"units": 5, "output": "last"}}, {"dense": {"units": 3}}]
TYPES = ["u1", "i1", "<u2", ">i2", "<i4", ">u4", "<i8", ">u8", "<f2", ">f2", ">f4", "<f8", ">f8"]


@pytest.mark.parametrize("form", ["stored", "compressed", "hdf5"])
def test_every_numeric_type_in_either_order(folder, random, form):
    x, y = random.integers(0, 9, (COUNT, 3)), random.integers(0, 2, COUNT).astype(bool)
    run = folder.train({"train": folder.save(input=x.astype("f4"), target=y)})
    arrays = {f"x{i}": np.asarray(x, kind, order="CF"[i % 2]) for i, kind in enumerate(TYPES)}
    file = "data.h5" if form == "hdf5" else "data.npz"
    if form == "hdf5":
        with h5py.File(folder / file, "w") as out:
            for key, array in {**arrays, "y": y}.items():
                out.create_dataset(key, data=array, compression="gzip")
    else:
        (np.savez if form == "stored" else np.savez_compressed)(folder / file, y=y, **arrays)
    roles = {"input": {"file": file, "key": "x12"}, "target": {"file": file, "key": "y"}}
    assert_same_model(folder.train({"train": roles}), run)
    expected = folder.predict(run, "--input", "input.npy")
    for key in arrays:
        np.testing.assert_array_equal(folder.predict(run, "--input", file, "--key", key), expected)

    folder.refuses_data({"train": {"file": file, "input": "z", "target": "y"}}, "no array 'z'", "'x0'")
    (folder / file).write_bytes((folder / file).read_bytes()[:-300])
    folder.refuses_data({"train": roles}, file, "copy it again")


def test_an_npz_of_columns_with_text_labels(folder, random):
    x, y = random.normal(size=(COUNT, 2)), random.integers(0, 2, COUNT)
    np.savez(folder / "tree.npz", pt=x[:, 0], eta=x[:, 1], event=np.arange(COUNT), kind=np.array(["bkg", "süß"])[y])
    run = folder.train({"train": {"file": "tree.npz", "target": "kind", "ignore": ["event"]}})
    assert fitted(run)["classes"] == ["bkg", "süß"]
    assert_same_model(run, folder.train({"train": folder.save(input=x, target=y)}))


@pytest.mark.parametrize("place", ["label", "jets/label"])
def test_hdf5_strings_of_any_length_are_labels_and_ids_only_when_named(folder, random, place):
    x, y = random.normal(size=(COUNT, 2)), random.integers(0, 2, COUNT)
    labels, names = [["bkg", "süß"][i] for i in y], ["event" * i for i in range(COUNT)]
    with h5py.File(folder / "data.h5", "w") as out:
        out["x"], out["about"] = x, "a remark"
        out.create_dataset("name", data=names, chunks=(16,), compression="gzip")
        if place == "label":
            out["label"] = labels
        else:
            out["jets"] = np.array([(7, label) for label in labels], [("run", "i2"), ("label", h5py.string_dtype())])
    part = {"file": "data.h5", "target": place, "ignore": ["about" if place == "label" else "run"]}
    run = folder.train({"train": part}, ranks=2)
    assert fitted(run)["classes"] == ["bkg", "süß"]
    assert_same_model(run, folder.train({"train": folder.save(input=x, target=y)}), 1e-6)

    folder.run("predict", run, "--input", "data.h5", "--key", "x", "--output", "out.csv", "--keep", "name")
    assert [line.split(",")[0] for line in (folder / "out.csv").read_text().splitlines()[1:]] == names
    folder.refuses_data({"train": {**part, "target": "name"}}, "index [0] is empty")
    folder.refuses_data({"train": {**part, "input": "name"}}, "holds text")
    folder.run("init", "data.h5", "--output", "start.yaml")
    assert "'süß'" in folder.run("check", "start.yaml")


def test_init_takes_padded_branches_as_the_features_of_a_sequence(folder, random):
    pt, d0 = random.normal(size=(2, COUNT, STEPS))
    np.savez(folder / "jets.npz", pt=pt, d0=d0, length=np.arange(COUNT) % STEPS, label=np.arange(COUNT) % 2)
    folder.run("init", "jets.npz")
    assert f"[{STEPS}, 2]" in folder.run("check", "job.yaml")


def write_jets(path, x, valid, flavours, fields=("pt", "d0")):
    kinds = {"pt": ">f8", "d0": "<f4"}
    tracks = np.zeros(valid.shape, [(name, kinds[name]) for name in fields] + [("valid", "?"), ("origin", "i1")])
    tracks["pt"], tracks["d0"] = np.where(valid, x[..., 0], np.nan), np.where(valid, x[..., 1], -1)
    tracks["valid"] = valid
    jets = np.zeros(COUNT, [("event", "u8"), ("note", h5py.string_dtype()), ("flavour", "i4")])
    jets["event"], jets["note"], jets["flavour"] = 2**64 - 1 - np.arange(COUNT, dtype="u8"), "text", flavours
    with h5py.File(path, "w") as out:
        out.create_dataset("tracks", data=tracks, chunks=(16, STEPS), compression="gzip", shuffle=True)
        out["jets"] = jets


@pytest.mark.parametrize("has_gaps", [False, True])
def test_compound_records_with_a_mask_are_sequences_with_lengths(folder, random, has_gaps):
    x = random.normal([1e9, 0], 1, (COUNT, STEPS, 2))
    x[..., 1] = x[..., 1].astype("f4")
    y = random.integers(0, 3, COUNT)
    valid = random.random((COUNT, STEPS)) < 0.6 if has_gaps else np.arange(STEPS) < random.integers(0, 7, (COUNT, 1))
    write_jets(folder / "jets.h5", x, valid, np.array([0, 4, 5])[y])
    jets = {"file": "jets.h5", "input": "tracks", "target": "jets/flavour", "ignore": ["origin"]}
    data = {"train": jets, "classes": [0, 4, 5], "standardize": True}
    run = folder.train(data, GRU, "softmax_cross_entropy", ranks=2)

    packed = np.take_along_axis(x, np.argsort(~valid, 1, kind="stable")[..., None], 1)
    arrays = folder.save(input=(packed - x[valid].mean(0)) / x[valid].std(0), target=y, length=valid.sum(1))
    plain = folder.train({"train": arrays}, GRU, "softmax_cross_entropy")
    assert_same_model(run, plain, 1e-5)

    write_jets(folder / "new.h5", x, valid, y, fields=("d0", "pt"))
    folder.run("predict", run, "--input", "new.h5", "--output", "out.csv", "--keep", "jets/event")
    rows = [line.split(",") for line in (folder / "out.csv").read_text().splitlines()[1:]]
    assert [int(row[0]) for row in rows] == [2**64 - 1 - i for i in range(COUNT)]
    expected = folder.predict(plain, "--input", "input.npy", "--length", "length.npy")
    np.testing.assert_allclose([list(map(float, row[1:])) for row in rows], expected, atol=1e-4)

    folder.write_job({"train": {**jets, "target": "tracks/origin"}}, [{"dense": {"units": 2}}], "softmax_cross_entropy")
    if has_gaps:
        folder.refuses(["check", "job.yaml"], "gaps")
    else:
        folder.run("check", "job.yaml")

    folder.run("init", "jets.h5", "--target", "jets/flavour", "--output", "start.yaml")
    assert "gru" in folder.run("check", "start.yaml")


def test_a_bad_value_is_named_in_its_own_file_after_joining_and_splitting(folder, random):
    x = random.normal(size=(2, COUNT, 3))
    x[1, 41, 2] = np.nan
    for i in range(2):
        np.savez(folder / f"part{i}.npz", x=x[i], y=np.zeros(COUNT))
    data = {"train": {"file": "part?.npz", "input": "x", "target": "y"}, "valid": 0.5, "standardize": True}
    folder.refuses_data(data, "part1.npz (array x)", "[41, 2]", "NaN")
