"""eval against scikit-learn, the events against TensorBoard, and the report."""

import json
from html.parser import HTMLParser

import numpy as np
import pytest
from pytest import approx
from sklearn import metrics
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from conftest import csv_text, mlp

COUNT = 211


def lines_of(run, key):
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [(line["step"], line[key]) for line in lines if key in line]


def figures(result):
    others = ("set", "examples", "weights", "job_loss", "working_points")
    return {key: np.ravel(value).tolist() for key, value in result.items() if key not in others}


def assert_same_figures(result, other):
    assert figures(result) == {key: approx(value, abs=1e-5) for key, value in figures(other).items()}


@pytest.mark.parametrize(("outputs", "loss"), [(1, "sigmoid"), (2, "softmax"), (4, "softmax"), (10, "softmax")])
def test_classification(folder, random, outputs, loss):
    classes = max(outputs, 2)
    x = random.integers(0, 4, (COUNT, 3))  # few different rows, so that scores tie
    y, w = (
        (x[:, 0] + random.integers(0, classes - 1 + (classes == 2) * 2, COUNT)) % classes,
        random.integers(0, 4, COUNT),
    )
    data = folder.save(input=x, target=y, weight=w)
    run = folder.train({"train": data, "valid": data}, mlp(outputs), f"{loss}_cross_entropy", batch=25, micro_batch=4)
    p = folder.predict(run, "--input", "input.npy", "--probabilities").astype("f8")
    p = np.hstack([1 - p, p]) if outputs == 1 else p / p.sum(1, keepdims=True)
    result = folder.evaluate(run)
    assert_same_figures(
        result,
        {
            "loss": metrics.log_loss(y, p, sample_weight=w),
            "accuracy": metrics.accuracy_score(y, p.argmax(1), sample_weight=w),
            "auc": metrics.roc_auc_score(y, p[:, 1] if classes == 2 else p, sample_weight=w, multi_class="ovr"),
            "confusion": metrics.confusion_matrix(y, p.argmax(1), sample_weight=w),
        },
    )
    assert lines_of(run, "valid_loss")[-1][1] == approx(result["job_loss"])
    assert [value for _, value in lines_of(run, "valid_auc")[-1:]] == ([approx(result["auc"])] if classes <= 8 else [])
    assert_same_figures(folder.evaluate(run, ranks=3), result)
    folder.save(input=x.repeat(w, 0), target=y.repeat(w))
    assert_same_figures(folder.evaluate(run, "--input", "input.npy", "--target", "target.npy"), result)


def test_regression(folder, random):
    x, w = random.normal(size=(COUNT, 3)), random.random(COUNT)
    y = x[:, :2] * [1, 3] + 1
    data = folder.save(input=x, target=y, weight=w)
    run = folder.train({"train": data, "test": data}, mlp(2), "mse")
    out = folder.predict(run, "--input", "input.npy")
    squared = metrics.mean_squared_error(y, out, sample_weight=w)
    assert_same_figures(
        folder.evaluate(run, ranks=2),
        {
            "loss": squared,
            "rmse": squared**0.5,
            "mae": metrics.mean_absolute_error(y, out, sample_weight=w),
            "r2": metrics.r2_score(y, out, sample_weight=w),
        },
    )


def test_a_class_at_each_step_leaves_out_the_padding(folder, random):
    lengths = np.concatenate([random.integers(0, 9, 150), random.integers(0, 25, COUNT - 150)])  # batches of two widths
    valid = np.arange(24) < lengths[:, None]
    x, w = np.where(valid[..., None], random.normal(size=(COUNT, 24, 2)), np.nan), random.random(COUNT)
    y = np.where(valid, random.integers(0, 3, valid.shape), -1)
    data = folder.save(input=x, target=y, weight=w, length=lengths)
    run = folder.train({"train": data, "valid": data}, mlp(3), "softmax_cross_entropy")
    p = folder.predict(run, "--input", "input.npy", "--length", "length.npy", "--probabilities")[valid].astype("f8")
    p, y, w = p / p.sum(1, keepdims=True), y[valid], w.repeat(lengths)
    result = folder.evaluate(run, ranks=3)
    assert result["perplexity"] == approx(np.exp(metrics.log_loss(y, p, sample_weight=w)), abs=1e-5)
    assert result["auc"] == approx(metrics.roc_auc_score(y, p, sample_weight=w, multi_class="ovr"), abs=1e-5)


def test_early_stopping_wants_a_high_auc(folder, random):
    x = random.normal(size=(COUNT, 3))
    data = {"train": folder.save(input=x, target=x[:, 0] + random.normal(size=COUNT) > 0), "valid": 0.3}
    run = folder.train(data, epochs=200, early_stop={"patience": 3, "metric": "valid_auc"}, ranks=2)
    aucs = [value for _, value in lines_of(run, "valid_auc")]
    assert 0 < np.argmax(aucs) == len(aucs) - 4


def test_tensorboard_reads_each_point_once_after_steps_were_repeated(folder, random):
    data = {"train": folder.save(input=random.normal(size=(COUNT, 3)), target=np.arange(COUNT) % 2), "valid": 0.2}
    run = folder.train(data, log_every=2, checkpoint_every=5)
    max((run / "checkpoints").iterdir()).unlink()
    folder.run("train", "job.yaml", "--out", run, "--set", "train.epochs=3")
    events = EventAccumulator(str(run)).Reload()
    for key in ["loss", "lr", "valid_loss", "valid_accuracy", "valid_auc"]:
        assert [(event.step, event.value) for event in events.Scalars(key)] == [
            (step, approx(value)) for step, value in lines_of(run, key)
        ]
    assert min(event.value for event in events.Scalars("examples_per_s")) > 0


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data + "\n"


def test_the_report_stands_alone_and_keeps_text_as_text(folder, random):
    label = "<script>alert(1)</script>"
    rows = [[x, label if x > 0 else "<img src=x>"] for x in random.normal(size=COUNT)]
    (folder / "events.csv").write_text(csv_text([["x", "y"], *rows]))
    run = folder.train({"train": {"file": "events.csv", "target": "y"}, "valid": 0.2})
    (run / "report.html").unlink()  # as if the job was killed just before it
    folder.run("train", "job.yaml", "--out", run)
    page = Page((run / "report.html").read_text())
    assert not page.tags & {"script", "img", "link"} and not page.attributes & {"src", "href"}
    for part in [
        "Loss",
        f"ROC for {label}",
        f"{label}, training",
        f"{label}, validation",
        f"validation, AUC {folder.evaluate(run)['auc']:.4f}",
    ]:
        assert part in page.text
    assert "Throughput" in (folder.train({"train": {"file": "events.csv", "target": "y"}}) / "report.html").read_text()
