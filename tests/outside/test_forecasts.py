"""data.window, against windows that NumPy cuts."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from conftest import assert_same_model, fitted

STEPS = 5


def model(outputs=1):
    return [{"gru": {"units": 4, "output": "last"}}, {"dense": {"units": outputs}}]


def series(random, rows, start="2024-01-01"):
    return pd.DataFrame({"day": pd.date_range(start, periods=rows), "load": random.normal(size=rows).round(3),
                         "heat": random.normal(size=rows).round(3)})


def cut(frame, ahead=(2,)):
    """Gives the inputs, the targets, and the index of each window's last row."""
    count = len(frame) - STEPS + 1 - max(ahead)
    x = sliding_window_view(frame[["load", "heat"]].to_numpy(), STEPS, 0).transpose(0, 2, 1)[:count]
    y = np.stack([frame.load.to_numpy()[STEPS - 1 + rows:][:count] for rows in ahead], 1)
    return x, y, frame.index[STEPS - 1:][:count]


def save_windows(folder, name, frames, ahead=(2,)):
    x, y, last = map(np.concatenate, zip(*(cut(frame, ahead) for frame in frames), strict=True))
    order = np.argsort(last)
    np.savez(folder / f"{name}.npz", x=x[order], y=y[order])
    return {"file": f"{name}.npz", "input": "x", "target": "y"}


def job(file="long.csv", **window):
    return {"train": {"file": file, "target": "load"}, "window": {"steps": STEPS, "ahead": 2, **window}}


@pytest.mark.parametrize("ahead", [[2], [1, 3]])
def test_windows_are_split_by_time_and_share_no_row(folder, random, ahead):
    frame = series(random, 200)
    frame.to_csv(folder / "long.csv", index=False)
    data = job(ahead=ahead) | {"valid": 0.2, "test": 0.1, "standardize": False}
    run = folder.train(data, model(len(ahead)), "mse", ranks=2)
    parts = {"train": frame[:140], "valid": frame[140:180], "test": frame[180:]}
    twin = folder.train({name: save_windows(folder, name, [part], ahead) for name, part in parts.items()},
                        model(len(ahead)), "mse")
    assert_same_model(run, twin, 1e-6)
    parts["valid"].to_csv(folder / "later.csv", index=False)
    for words, twin_words in [((), ()), (("--input", "later.csv"), ("--input", "valid.npz"))]:
        scores, expected = folder.evaluate(run, *words), folder.evaluate(twin, *twin_words)
        assert scores["examples"] == expected["examples"]
        assert scores["loss"] == pytest.approx(expected["loss"], 1e-5)


def test_scaling_counts_each_row_once_and_predict_reaches_the_last_row(folder, random):
    frame = series(random, 100).assign(shift=random.choice(["early", "late"], 100))
    frame.to_csv(folder / "long.csv", index=False)
    run = folder.train(job() | {"valid": 0.2}, model(), "mse")
    assert fitted(run)["features"] == ["load", "heat", "shift"]
    seen = frame[:78][["load", "heat"]]
    np.testing.assert_allclose(np.float64(fitted(run)["mean"][:2]), seen.mean(), atol=1e-7)
    np.testing.assert_allclose(np.float64(fitted(run)["deviation"][:2]), seen.std(ddof=0), atol=1e-7)

    folder.run("predict", run, "--input", "long.csv", "--keep", "day", "--output", "out.csv")
    found = pd.read_csv(folder / "out.csv", parse_dates=["day"])
    assert found.day.tolist() == frame.day[STEPS - 1:].tolist()
    folder.run("export", run, "--output", "model.onnx")
    rows = frame.assign(shift=frame["shift"] == "late")[["load", "heat", "shift"]].to_numpy("f4")
    x = sliding_window_view(rows, STEPS, 0).transpose(0, 2, 1)
    expected = onnxruntime.InferenceSession(folder / "model.onnx").run(None, {"input": x})[0]
    np.testing.assert_allclose(found.iloc[:, 1], expected[:, 0], atol=1e-5)
    frame[-STEPS:].to_csv(folder / "last.csv", index=False)
    np.testing.assert_allclose(folder.predict(run, "--input", "last.csv"), expected[-1:], atol=1e-5)
    frame[-STEPS + 1:].to_csv(folder / "last.csv", index=False)
    folder.refuses(["predict", run, "--input", "last.csv", "--output", "out.npy"], f"{STEPS} successive rows")


def test_no_window_spans_files_or_rows_that_are_left_out(folder, random):
    frame = series(random, 120).drop(columns="day")
    frame.loc[20, "heat"], frame.loc[90, "heat"] = np.nan, 99
    frame[:60].to_csv(folder / "part0.csv", index=False)
    frame[60:].to_csv(folder / "part1.csv", index=False)
    data = job("part?.csv") | {"missing": "drop", "select": "not heat > 50", "standardize": False}
    twin = save_windows(folder, "train", [frame[:20], frame[21:60], frame[60:90], frame[91:]])
    assert_same_model(folder.train(data, model(), "mse"), folder.train({"train": twin}, model(), "mse"), 1e-6)


def test_several_series_in_any_order_are_cut_at_one_time(folder, random):
    frame = pd.concat([series(random, 60).assign(site="north"), series(random, 40, "2024-01-21").assign(site="south")])
    frame = frame.sample(frac=1, random_state=0).reset_index(drop=True)
    frame.to_csv(folder / "long.csv", index=False)
    folder.refuses_data(job(), "has the same time as", "data.window.by")
    run = folder.train(job(by="site") | {"valid": 0.2, "standardize": False}, model(), "mse")
    sites = [site.sort_values("day") for _, site in frame.groupby("site")]
    twin = folder.train({"train": save_windows(folder, "train", [site[:-10] for site in sites]),
                         "valid": save_windows(folder, "valid", [site[-10:] for site in sites])}, model(), "mse")
    assert_same_model(run, twin, 1e-6)
    assert folder.evaluate(run)["loss"] == pytest.approx(folder.evaluate(twin)["loss"], 1e-5)

    folder.run("predict", run, "--input", "long.csv", "--keep", "site", "--keep", "heat", "--output", "out.csv")
    found = pd.read_csv(folder / "out.csv")
    save_windows(folder, "all", sites, [0])
    np.testing.assert_allclose(found.iloc[:, 2], folder.predict(twin, "--input", "all.npz")[:, 0], atol=1e-5)
    assert found.heat.tolist() == np.load(folder / "all.npz")["x"][:, -1, 1].tolist()


def test_numbers_named_time_are_sorted_only_on_request(folder, random):
    frame = series(random, 50).drop(columns="day").assign(time=range(50))
    frame[::-1].to_csv(folder / "long.csv", index=False)
    folder.refuses_data(job(), "is earlier than", "data.window.time")
    run = folder.train(job(time="time") | {"standardize": False}, model(), "mse", shuffle=False, batch=64)
    np.savez(folder / "long.npz", **frame)
    for data in [{"train": save_windows(folder, "train", [frame])}, job("long.npz", time="time")]:
        assert_same_model(run, folder.train(data, model(), "mse", shuffle=False, batch=64), 1e-6)
    folder.refuses_data(job(time="time") | {"valid": 0.1}, "too few rows for a window")
