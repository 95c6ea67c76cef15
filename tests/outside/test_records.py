"""Records with named fields in .npy, .npz and HDF5, and arrays that go by their names."""

import h5py
import numpy as np
import pytest

from conftest import assert_same_model, fitted

COUNT = 70
GRU = [{"gru": {"units": 1, "output": "last"}}]


def save(folder, form, records, name="d"):
    if form == "npy":
        np.save(folder / f"{name}.npy", records)
    elif form == "npz":
        np.savez_compressed(folder / f"{name}.npz", jets=records)
    else:
        with h5py.File(folder / f"{name}.h5", "w") as out:
            out.create_dataset("jets", data=records, compression="gzip")
    return f"{name}.{form}"


@pytest.mark.parametrize("form", ["npy", "npz", "h5"])
def test_every_value_of_a_compound_record_is_a_feature_or_is_named(folder, random, form):
    x, y = random.integers(0, 9, (COUNT, 12)), random.integers(0, 2, COUNT)
    hit = np.dtype([("z", "i1"), ("t", ">f8")], align=True)
    fields = [("shape", "u1"), ("p", ">f4", (2, 2)), ("id", "S5"), ("v", [("x", "f2"), ("in", [("x", "i8")])]),
              ("hits", hit, 2), ("blob", "V3"), ("é's", "f8"), ("kind", "S3" if form == "h5" else "U3")]

    def records_of(order):
        jets = np.zeros(COUNT, np.dtype(order, align=True))
        jets["shape"], jets["p"], jets["é's"] = x[:, 0], x[:, 1:5].reshape(-1, 2, 2), x[:, 11]
        jets["v"]["x"], jets["v"]["in"]["x"] = x[:, 5], x[:, 6]
        jets["hits"]["z"], jets["hits"]["t"] = x[:, 7:9], x[:, 9:11]
        jets["id"], jets["kind"] = [f"e{i}" for i in range(COUNT)], np.array(["bkg", "sig"])[y]
        return jets

    file = save(folder, form, records_of(fields))
    run = folder.train({"train": {"file": file, "target": "kind", "ignore": ["id"]}}, lr=0.01)
    assert folder.said.count("left out") == 1 and "blob' is left out" in folder.said
    assert fitted(run)["classes"] == ["bkg", "sig"]
    plain = folder.train({"train": folder.save(input=x, target=y)}, lr=0.01)
    assert_same_model(run, plain)

    folder.run("predict", run, "--input", save(folder, form, records_of(fields[::-1]), "other"), "--output", "out.csv",
               "--keep", "id")
    rows = np.loadtxt(folder / "out.csv", str, delimiter=",", skiprows=1)
    assert list(rows[:, 0]) == [f"e{i}" for i in range(COUNT)]
    np.testing.assert_allclose(rows[:, 1:].astype(float), folder.predict(plain, "--input", "input.npy"), atol=1e-5)
    folder.run("init", file, "--target", "kind", "--output", "start.yaml")
    assert "[12]" in folder.run("check", "start.yaml")


def test_fields_that_are_arrays_are_steps_if_the_set_has_lengths(folder, random):
    x, y, lengths = random.normal(size=(COUNT, 5, 2)), random.integers(0, 2, COUNT), random.integers(0, 6, COUNT)
    plain = folder.train({"train": folder.save(input=x, target=y, length=lengths)}, GRU)
    jets = np.zeros(COUNT, [("pt", "f8", 5), ("n", "i2"), ("d0", "f8", 5), ("y", "?")])
    jets["pt"], jets["d0"], jets["n"], jets["y"] = x[..., 0], x[..., 1], lengths, y
    part = {"file": save(folder, "npy", jets), "target": "y", "length": "n"}
    assert_same_model(folder.train({"train": part}, GRU), plain)

    tracks = np.zeros((COUNT, 5), [("valid", "?"), ("p", "f8", 2)], order="F")
    tracks["valid"], tracks["p"] = np.arange(5) < lengths[:, None], x
    part = {"input": save(folder, "npy", tracks), "target": "target.npy"}
    assert_same_model(folder.train({"train": part}, GRU), plain)


def test_pickled_objects_are_refused_only_where_they_are_used(folder):
    np.save(folder / "d.npy", np.zeros(COUNT, [("x", "f4"), ("y", "O")]))
    folder.refuses_data({"train": {"file": "d.npy", "target": "y"}}, "d.npy", "'|O'")
    np.savez(folder / "d.npz", x=np.zeros(COUNT), y=np.zeros(COUNT), names=np.zeros(COUNT, "O"))
    folder.refuses_data({"train": {"file": "d.npz", "target": "y"}}, "names", "'|O'")
    folder.train({"train": {"file": "d.npz", "target": "y", "ignore": ["names"]}})


def test_names_that_differ_only_in_case_do_not_stand_in_for_each_other(folder, random):
    e, big, pt = random.normal(size=(3, COUNT))
    np.savez(folder / "d.npz", e=e, E=big, pt=pt, y=pt > 0)
    np.savez(folder / "turned.npz", PT=pt, E=big, e=e)
    np.savez(folder / "lacking.npz", pt=pt, E=big)
    for inputs in [["e", "E", "pt"], ["e", "pt"]]:
        run = folder.train({"train": {"file": "d.npz", "input": inputs, "target": "y"}})
        scores = folder.predict(run, "--input", "d.npz")
        np.testing.assert_array_equal(folder.predict(run, "--input", "turned.npz"), scores)
        keys = [word for name in inputs[::-1] for word in ("--key", name)]
        np.testing.assert_array_equal(folder.predict(run, "--input", "d.npz", *keys), scores)
        folder.refuses(["predict", run, "--input", "lacking.npz", "--output", "out.npy"], "lacking.npz", "'e'")


def test_later_records_must_have_each_trained_field(folder):
    for name, fields in {"a": "pt eta", "b": "phi eta pt", "c": "pt phi"}.items():
        save(folder, "h5", np.zeros(COUNT, [(field, "f4") for field in fields.split()]), name)
    part = {"input": "jets", "label": 0}
    folder.write_job({"train": {"file": "[ab].h5", **part}})
    assert "[2]" in folder.run("check", "job.yaml")
    folder.refuses_data({"train": {"file": "[ac].h5", **part}}, "c.h5 lacks the feature 'jets/eta'")
