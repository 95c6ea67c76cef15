"""Arrays of images mean the same in any type and layout."""

import numpy as np
import pytest
from PIL import Image

from conftest import assert_same_model, fitted
from test_images import SMALL, SOFTMAX, save
from test_onnx import assert_matches, exported

SIGMOID = "sigmoid_cross_entropy"
CLASSES = np.arange(12) % 3


def conv(channels):
    return {"conv2d": {"channels": channels, "kernel": 1}}


def last(images):
    return np.ascontiguousarray(np.moveaxis(images, 1, -1))


def predicted(folder, run, images, *words):
    np.save(folder / "given.npy", images)
    return folder.predict(run, "--input", "given.npy", *words)


def scored(folder, run, images, targets):
    np.savez(folder / "scored.npz", x=images, y=targets)
    return folder.evaluate(run, "--input", "scored.npz", "--key", "x", "--target", "y")


@pytest.fixture
def pixels(random):
    return random.integers(0, 256, (12, 3, 6, 7), np.uint8)


@pytest.mark.parametrize("form", ["bytes", "levels", "fractions"])
@pytest.mark.parametrize("standardize", [False, True])
def test_later_images_get_the_trainings_scale(folder, pixels, form, standardize):
    trained = {"bytes": pixels, "levels": pixels.astype("f4"), "fractions": pixels / 255}[form]
    data = {"train": folder.save(input=trained, target=CLASSES), "standardize": standardize}
    run = folder.train(data, ["flatten", {"dense": {"units": 3}}], SOFTMAX, lr=1e-6)
    want = folder.predict(run, "--input", "input.npy")
    for other in pixels, pixels.astype("f4"), pixels.astype("i8"), last(pixels):
        np.testing.assert_allclose(predicted(folder, run, other), want, atol=1e-4)
    for i, image in enumerate(last(pixels)):
        save(Image.fromarray(image), folder / f"files/{i:02}.png")
    np.testing.assert_allclose(folder.predict(run, "--input", "files"), want, atol=1e-4)
    assert_matches(folder, run, exported(folder, run), {"input": trained if form == "bytes" else trained.astype("f4")})

    data["train"] = folder.save(input=pixels.astype("f4") if form == "bytes" else pixels, target=CLASSES)
    tuned = folder.train(data, ["flatten", {"dense": {"units": 3}}], SOFTMAX, lr=0, init=run.name)
    np.testing.assert_allclose(folder.predict(tuned, "--input", "input.npy"), want, atol=1e-4)


def test_bytes_of_zero_and_one_are_no_levels_to_a_model_of_such_floats(folder, pixels):
    run = folder.train({"train": folder.save(input=(pixels % 2).astype("f4"), target=CLASSES)}, SMALL, SOFTMAX)
    np.testing.assert_array_equal(predicted(folder, run, pixels % 2), folder.predict(run, "--input", "input.npy"))


@pytest.mark.parametrize(("loss", "below", "outputs"), [("mse", 9, 1), (SIGMOID, 2, 1), (SOFTMAX, 3, 3)])
def test_targets_of_bytes_are_numbers(folder, random, pixels, loss, below, outputs):
    targets = random.integers(0, below, (12, 1, 6, 7))
    runs = [folder.train({"train": folder.save(input=pixels, target=targets.astype(kind))}, [conv(outputs)], loss)
            for kind in ("u1", "f4")]
    assert_same_model(*runs)
    assert scored(folder, runs[0], pixels, targets.astype("u1")) == scored(folder, runs[0], pixels, targets)
    if loss == "mse":
        error = np.mean((predicted(folder, runs[0], pixels) - targets) ** 2)
        assert scored(folder, runs[0], pixels, targets.astype("u1"))["loss"] == pytest.approx(error, rel=1e-5)


@pytest.mark.parametrize(("loss", "head", "standardize"),
                         [("mse", [], False), ("mse", [], True), ("mse", ["sigmoid"], True), (SIGMOID, [], False)])
def test_an_autoencoder_learns_bytes_as_it_learns_fractions(folder, pixels, loss, head, standardize):
    def train(images, **options):
        data = {"train": folder.save(input=images, target=images), "standardize": standardize}
        return folder.train(data, [conv(3), *head], loss, **options)

    unit = 255 if loss == "mse" else 1
    fractions, run = train(pixels / 255), train(pixels)
    assert_same_model(run, fractions, 1e-5)
    want = predicted(folder, fractions, pixels / 255)
    np.testing.assert_allclose(predicted(folder, run, pixels) / unit, want, atol=1e-5)
    np.testing.assert_allclose(exported(folder, run).run(None, {"input": pixels})[0] / unit, want, atol=1e-5)
    error = scored(folder, fractions, pixels / 255, pixels / 255)["loss"]
    assert scored(folder, fractions, pixels, pixels)["loss"] == pytest.approx(error, rel=1e-4)
    for images in pixels, pixels / 255, last(pixels):
        assert scored(folder, run, images, images)["loss"] == pytest.approx(error * unit**2, rel=1e-4)

    longer = train(pixels, epochs=4)
    assert "Resuming" in folder.run("train", "job.yaml", "--out", run)
    assert_same_model(run, longer)
    further = train(pixels, epochs=6)
    for images in pixels, pixels / 255:
        assert_same_model(train(images, init=run.name), further, 1e-5)


def test_a_mask_of_black_and_white_is_refused_with_advice(folder, pixels):
    folder.write_job({"train": folder.save(input=pixels, target=pixels % 2 * 255)}, [conv(3)], SIGMOID)
    folder.refuses(["check", "job.yaml"], "target.npy", "divide them by 255")


def test_masks_are_not_scaled_for_weights_that_learnt_pixels(folder, pixels):
    first = folder.train({"train": folder.save(input=pixels, target=pixels)}, [conv(3)], SIGMOID)
    data = {"train": folder.save(input=pixels, target=pixels % 2)}
    (folder / "bare.safetensors").write_bytes((first / "model.safetensors").read_bytes())
    assert_same_model(*[folder.train(data, [conv(3)], SIGMOID, init=init) for init in (first.name, "bare.safetensors")])


@pytest.mark.parametrize(("kind", "shape"),
                         [("u1", (3, 6, 7)), ("f4", (1, 6, 7)), ("f8", (5, 8, 8)), ("u1", (3, 4, 4))])
def test_channels_last_trains_as_channels_first(folder, random, kind, shape):
    x = random.integers(0, 256, (12, *shape)).astype(kind)
    data = {"valid": 0.25, "standardize": True, "augment": "flip"}
    run = folder.train({"train": folder.save(input=x, target=CLASSES), **data}, SMALL, SOFTMAX)
    data["train"] = folder.save(input=last(x), target=CLASSES)
    other = folder.train(data, SMALL, SOFTMAX)
    assert_same_model(other, run)
    assert_same_model(folder.train(data, SMALL, SOFTMAX, ranks=2, stream_data=True), run, 1e-5)
    assert folder.evaluate(other) == folder.evaluate(run)
    np.testing.assert_array_equal(predicted(folder, other, x), predicted(folder, run, last(x)))


def test_image_targets_and_outputs_have_the_inputs_layout(folder, random, pixels):
    y = random.normal(size=(12, 2, 6, 7)) * np.reshape([1, 50], (2, 1, 1))
    runs = [folder.train({"train": folder.save(input=turn(pixels), target=turn(y)), "standardize": True},
                         [conv(2)], "mse") for turn in (np.asarray, last)]
    assert_same_model(*runs)
    np.testing.assert_array_equal(predicted(folder, runs[1], last(pixels)), last(predicted(folder, runs[0], pixels)))
    assert scored(folder, runs[1], last(pixels), last(y)) == scored(folder, runs[0], pixels, y)
    assert_matches(folder, runs[1], exported(folder, runs[1]), {"input": last(pixels)})


def test_several_arrays_are_an_images_channels(folder, pixels):
    np.savez(folder / "planes.npz", r=pixels[:, 0] / 255, g=pixels[:, 1] / 255, b=pixels[:, 2] / 255, y=CLASSES)
    run = folder.train({"train": {"file": "planes.npz", "input": ["r", "g", "b"], "target": "y"}}, SMALL, SOFTMAX)
    assert_same_model(run, folder.train({"train": folder.save(input=pixels, target=CLASSES)}, SMALL, SOFTMAX), 1e-6)


@pytest.mark.parametrize("shape", [(3, 3, 3), (3, 8, 3), (8, 8, 8), (8, 8, 12), (12, 9, 6)])
def test_an_unclear_layout_must_be_stated(folder, random, shape):
    x = random.normal(size=(12, *shape))
    folder.refuses_data({"train": folder.save(input=x, target=CLASSES)}, "input.npy", "data.layout")
    run = folder.train({"train": folder.save(input=x, target=CLASSES), "layout": "channels_first"}, SMALL, SOFTMAX)
    turned = folder.save(input=last(x), target=CLASSES)
    other = folder.train({"train": turned, "layout": "channels_last"}, SMALL, SOFTMAX)
    assert_same_model(run, other)
    assert fitted(other)["layout"] == "channels_last"
    np.testing.assert_array_equal(predicted(folder, other, last(x)), predicted(folder, run, x))
