"""A class for each pixel, and classes that are left out of the loss."""

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.special import log_softmax, softmax
from sklearn import metrics

from conftest import assert_same_model, mlp
from test_onnx import assert_matches, exported
from test_units import logged

CONV = {"conv2d": {"channels": 3, "kernel": 1}}


def logits_of(run, x):
    weights = load_file(run / "model.safetensors")
    return np.einsum("oc,nchw->nohw", weights["0.weight"][..., 0, 0], x) + weights["0.bias"][:, None, None]


@pytest.mark.parametrize(("void", "options"), [(-100, {}), (255, {"ignore": 255})])
def test_masks_are_scored_over_channels_without_their_void_pixels(folder, random, void, options):
    x = random.normal(size=(12, 2, 6, 5)).astype("f4")
    mask = random.choice([0, 1, 2, void], (12, 6, 5)).astype("u1" if void > 0 else "i8")
    given = folder.save(input=x, target=mask)
    run = folder.train({"train": given, "valid": given}, [CONV], {"softmax_cross_entropy": options}, lr=0, ranks=2)
    logits = logits_of(run, x)
    rows, truth = np.moveaxis(logits, 1, -1)[mask != void].astype("f8"), mask[mask != void]
    loss = -log_softmax(rows, 1)[np.arange(len(rows)), truth].mean()
    assert [logged(run, key)[-1] for key in ("loss", "valid_loss")] == pytest.approx([loss, loss], rel=1e-5)
    figures = folder.evaluate(run)
    assert figures["confusion"] == metrics.confusion_matrix(truth, rows.argmax(1)).tolist()
    assert figures["accuracy"] == pytest.approx(metrics.accuracy_score(truth, rows.argmax(1)))
    assert figures["auc"] == pytest.approx(metrics.roc_auc_score(truth, softmax(rows, 1), multi_class="ovr"))
    got = folder.predict(run, "--input", "input.npy", "--probabilities")
    np.testing.assert_allclose(got, softmax(logits, 1), atol=1e-6)
    assert_matches(folder, run, exported(folder, run, "--probabilities"), {"input": x}, "--probabilities")


def test_soft_masks_train_as_class_masks(folder, random):
    x, mask = random.normal(size=(12, 2, 6, 5)), random.integers(0, 3, (12, 6, 5))
    runs, figures = [], []
    for target in (mask, np.moveaxis(np.eye(3)[mask], -1, 1)):
        given = folder.save(input=x, target=target)
        runs.append(folder.train({"train": given, "valid": given}, [CONV], "softmax_cross_entropy"))
        figures.append(folder.evaluate(runs[-1]))
    assert_same_model(*runs, 1e-6)
    assert figures[0]["confusion"] == figures[1]["confusion"]


@pytest.mark.parametrize(("layer", "want"), [("softmax", softmax), ("log_softmax", log_softmax)])
def test_softmax_layers_go_over_channels(folder, random, layer, want):
    x = random.normal(size=(4, 2, 6, 5)).astype("f4")
    run = folder.train({"train": folder.save(input=x, target=np.zeros((4, 3, 6, 5)))}, [CONV, layer], "mse")
    np.testing.assert_allclose(folder.predict(run, "--input", "input.npy"), want(logits_of(run, x), 1), atol=1e-5)
    assert_matches(folder, run, exported(folder, run), {"input": x})


@pytest.mark.parametrize(
    ("outputs", "loss", "keys"),
    [
        (1, "sigmoid_cross_entropy", {}),
        (2, {"softmax_cross_entropy": {"label_smoothing": 0.1}}, {}),
        (2, {"softmax_cross_entropy": {"normalize": "weight"}}, {"balance": True}),
    ],
)
def test_ignored_examples_count_as_absent(folder, random, outputs, loss, keys):
    x, y = random.normal(size=(30, 2)), random.choice([0, 0, 1, -100], 30)
    runs = [
        folder.train({"train": folder.save(input=x[rows], target=y[rows]), **keys}, mlp(outputs), loss)
        for rows in (slice(None), y != -100)
    ]
    assert_same_model(*runs, 1e-6)
    folder.write_job({"train": folder.save(input=x, target=np.where(y < 0, -1, y))}, mlp(outputs), loss)
    folder.refuses(["check", "job.yaml"], "is -1")
