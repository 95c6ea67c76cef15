"""Augmentation of targets. tests/runtime/images_test.cpp compares whole steps with sets that were augmented before."""

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

from conftest import assert_same_model
from test_units import logged

SOFTMAX = "softmax_cross_entropy"
PADDED = [{"random_crop": {"padding": 2}}, "flip"]
EVERYTHING = [*PADDED, "mixup", "cutmix"]


def conv(channels, kernel=1, **options):
    return {"conv2d": {"channels": channels, "kernel": kernel, **options}}


def dense(units):
    return {"dense": {"units": units}}


def losses_with(folder, data, weight, loss, name="0.weight", model=None, **train):
    """Each step's loss, for a model that multiplies each pixel's channels by `weight`."""
    save_file({name: np.float32(weight)[..., None, None]}, folder / "start.safetensors")
    model = model or [conv(len(weight), bias=False)]
    return logged(folder.train(data, model, loss, lr=0, init="start.safetensors", log_every=1, **train), "loss")


def test_padding_counts_neither_in_the_loss_nor_in_its_divisor(folder, random):
    mask = random.integers(0, 3, (40, 6, 5))
    data = {"train": folder.save(input=np.moveaxis(np.eye(3)[mask], -1, 1), target=mask), "augment": PADDED}
    np.testing.assert_allclose(losses_with(folder, data, 2 * np.eye(3), SOFTMAX), np.log(1 + 2 * np.exp(-2)), rtol=1e-5)


@pytest.mark.parametrize("augment", [["random_resized_crop", "flip", "mixup"], [*PADDED, "cutmix"]])
def test_inputs_and_an_image_target_move_alike(folder, random, augment):
    a, b = random.integers(0, 256, (40, 1, 6, 5)).astype("u1"), random.normal(size=(40, 1, 6, 5))
    np.savez(folder / "x.npz", a=a, b=b, y=a / 255 - b + 0.5)
    data = {"train": {"file": "x.npz", "inputs": {"a": "a", "b": "b"}, "targets": {"y": "y"}}, "augment": augment}
    model = {"y": {"from": ["a", "b"], "layers": [conv(1, bias=False)]}}
    losses = losses_with(folder, data, [[1, -1]], {"y": "mse"}, "y.0.weight", model, batch=8)
    np.testing.assert_allclose(losses, 0.25, rtol=1e-4)


def test_a_resized_crop_never_blends_the_ignored_value(folder, random):
    mask = np.where(random.random((40, 6, 5)) < 0.3, 255, 1).astype("u1")
    data = {"train": folder.save(input=np.ones((40, 1, 6, 5)), target=mask), "augment": "random_resized_crop"}
    losses = losses_with(folder, data, [[2]], {"sigmoid_cross_entropy": {"ignore": 255}})
    np.testing.assert_allclose(losses, np.log(1 + np.exp(-2)), rtol=1e-5)


def test_mixup_of_vectors_matches_numpy_with_negative_weights_and_ignored_labels(folder, random):
    x, y, w = random.normal(size=(9, 4)), np.array([0, 2, -100, 1, 1, -100, -100, 2, 0]), random.normal(0.5, 1, 9)
    # One step from 0 on one-hot examples leaves share * (1 - share) beside the diagonal.
    data = {"train": folder.save(input=np.eye(9), target=np.eye(9)), "augment": "mixup"}
    start = {"steps": 1, "shuffle": False, "init": {"uniform": 0}}
    moved = load_file(folder.train(data, [dense(9)], "mse", lr=81 / 2, **start) / "model.safetensors")["0.weight"]
    share = np.roots([1, -1, moved[0, 1]])[0]
    assert 0.01 < share < 0.99

    data["train"] = folder.save(input=x, target=y, weight=w)
    run = folder.train(data, [dense(3)], {SOFTMAX: {"normalize": "count"}}, lr=1, **start)
    got, counted = load_file(run / "model.safetensors")["0.weight"], y >= 0
    slope = ((y[:, None] == np.arange(3)) - 1 / 3) * (w * counted)[:, None]
    slope, x = (share * part + (1 - share) * np.roll(part, 1, 0) for part in (slope, x))
    np.testing.assert_allclose(got, slope.T @ x / counted.sum(), atol=1e-6)


def test_ranks_micro_batches_streaming_and_resuming_change_nothing(folder, random):
    np.savez(folder / "x.npz", image=random.integers(0, 256, (23, 2, 6, 5)).astype("u1"), w=random.random(23),
             side=random.normal(size=(23, 3)), mask=random.choice([0, 1, 2, -100], (23, 6, 5)), size=random.random(23))
    given = {"file": "x.npz", "inputs": {"image": "image", "side": "side"}, "weight": "w",
             "targets": {"mask": "mask", "size": "size"}}
    model = {"mask": {"from": "image", "layers": [conv(3, 3, padding=1)]},
             "pooled": {"from": "mask", "layers": ["global_avg_pool"]},
             "size": {"from": ["pooled", "side"], "layers": [dense(1)]}}
    job = ({"train": given, "augment": EVERYTHING}, model, {"mask": {SOFTMAX: {"normalize": "weight"}}, "size": "mse"})
    whole = folder.train(*job, batch=11, steps=7)
    assert_same_model(folder.train(*job, batch=11, steps=7, ranks=3), whole, 1e-6)
    assert_same_model(folder.train(*job, batch=11, steps=7, ranks=2, micro_batch=4, stream_data=True), whole, 1e-6)
    resumed = folder.train(*job, batch=11, steps=4, micro_batch=3)
    folder.run("train", "job.yaml", "--out", resumed, "--set", "train.steps=7")
    assert_same_model(resumed, whole, 1e-6)
    folder.refuses(["train", "job.yaml", "--out", resumed, "--set", "data.augment=[mixup: {alpha: 0.2}]"],
                   "data.augment is [mixup: {alpha: 0.2}] here")


def test_a_flip_moves_a_target_of_another_size(folder, random):
    x = random.normal(size=(40, 1, 4, 6))
    data = {"train": folder.save(input=x, target=x.reshape(40, 1, 2, 2, 3, 2).mean((3, 5)) + 1), "augment": "flip"}
    model = [conv(1, bias=False), {"avg_pool": {"kernel": 2}}]
    np.testing.assert_allclose(losses_with(folder, data, [[1]], "mse", model=model), 1, rtol=1e-5)
    folder.write_job(data | {"augment": PADDED}, model, "mse")
    folder.refuses(["check", "job.yaml"], "need targets of the images' size, 4 x 6")


def test_what_cannot_be_mixed_is_refused(folder):
    vectors = folder.save(input=np.ones((4, 3)), target=np.zeros(4))
    folder.refuses_data({"train": vectors, "augment": "cutmix"}, "needs images")
    folder.refuses_data({"train": vectors, "augment": ["mixup", "mixup"]}, "at most once")
    folder.refuses_data({"train": vectors, "augment": {"mixup": {"alpha": 0}}}, "alpha")
    folder.write_job({"train": vectors, "augment": "mixup"}, [{"embedding": {"vocab": 2, "units": 1}}, "sequence_mean"])
    folder.refuses(["check", "job.yaml"], "holds tokens")
    ragged = folder.save(input=np.ones((4, 3, 2)), length=np.arange(4), target=np.zeros(4))
    folder.refuses_data({"train": ragged, "augment": "mixup"}, "different lengths")


def save_pairs(folder, masks, save_mask=lambda mask, path: Image.fromarray(mask).save(path), ending=""):
    """Images that show each class in one colour."""
    for name in ("images", "masks"):
        (folder / name).mkdir()
    for index, mask in enumerate(masks):
        Image.fromarray(255 * np.eye(3, dtype="u1")[mask % 3]).save(folder / f"images/{index}.png")
        save_mask(mask, folder / f"masks/{index}{ending}.png")
    return {"folder": "images", "target": "masks"}


def with_palette(mask, path):
    image = Image.fromarray(mask)
    image.putpalette([9, 9, 9, 128, 0, 0, 0, 128, 0])
    image.save(path)


@pytest.mark.parametrize("save", [with_palette, lambda mask, path: Image.fromarray(mask).convert("RGB").save(path),
                                  lambda mask, path: Image.fromarray(mask.astype("u2")).save(path)])
def test_mask_files_are_framed_as_pillow_does(folder, random, save):
    masks = [random.integers(0, 3, (10 + i, 27 - 2 * i)).astype("u1") for i in range(11)]
    data = {"train": save_pairs(folder, masks, save, "_mask"), "images": {"resize": [9, 7], "size": [7, 5]}}
    run = folder.train(data, [conv(3)], SOFTMAX)
    # Where an output's centre lies on the edge between two pixels, Pillow's rounding may take either.
    rows, cols = np.arange(1, 18, 2), np.arange(1, 14, 2)
    exact = [mask[rows * mask.shape[0] // 18][:, cols * mask.shape[1] // 14] for mask in masks]
    np.testing.assert_array_equal(exact[1], Image.fromarray(masks[1]).resize((7, 9), Image.NEAREST))
    data["train"] |= folder.save(target=np.stack(exact)[sorted(range(11), key=lambda i: f"{i}.png"), 1:-1, 1:-1])
    assert_same_model(folder.train(data, [conv(3)], SOFTMAX), run)


@pytest.mark.parametrize(("as_array", "crop"), [(False, "random_crop"), (False, PADDED[0]), (True, PADDED[0])])
def test_masks_follow_the_crops_of_files(folder, random, as_array, crop):
    masks = random.integers(0, 3, (10, 8, 12)).astype("u1")
    given = save_pairs(folder, masks) | (folder.save(target=masks[:, 1:-1, 3:-3]) if as_array else {})
    data = {"train": given, "images": {"resize": 8, "size": 6}, "augment": [crop, "flip", "cutmix"]}
    losses = losses_with(folder, data, 2 * np.eye(3), SOFTMAX, batch=4, ranks=2)
    np.testing.assert_allclose(losses, np.log(1 + 2 * np.exp(-2)), rtol=1e-5)


def test_resized_crops_of_mask_files_are_those_of_arrays(folder, random):
    masks = random.integers(0, 3, (10, 8, 12)).astype("u1")
    data = {"train": save_pairs(folder, masks), "augment": ["random_resized_crop", "flip"]}
    # With weights of 0, only the targets move the bias.
    recipe = {"model": [conv(3)], "loss": SOFTMAX, "init": {"uniform": 0}, "steps": 1}
    biases = []
    for given in (data["train"], data["train"] | folder.save(target=masks)):
        run = folder.train(data | {"train": given}, **recipe)
        biases.append(load_file(run / "model.safetensors")["0.bias"])
    np.testing.assert_array_equal(*biases)
    assert np.abs(biases[0]).min() > 0


def test_white_on_black_masks_count_as_0_and_1_and_bad_masks_are_named(folder, random):
    masks = 255 * random.integers(0, 2, (10, 6, 5)).astype("u1")
    given = save_pairs(folder, masks)
    run = folder.train({"train": given, "valid": given}, [conv(1)])
    arrays = given | folder.save(target=masks // 255)
    other = folder.train({"train": arrays, "valid": arrays}, [conv(1)])
    assert_same_model(run, other, 1e-6)
    figures = folder.evaluate(run, "--input", "images", "--target", "masks")
    assert figures["loss"] == pytest.approx(folder.evaluate(other)["loss"])

    folder.write_job({"train": given}, [conv(3)], SOFTMAX)
    folder.refuses(["check", "job.yaml"], "masks/0.png", "is 255")
    folder.write_job({"train": given}, [conv(1)])
    for image, message in [(Image.new("L", (5, 5)), "but its image"), (Image.new("RGB", (5, 6), "red"), "has colours")]:
        image.save(folder / "masks/3.png")
        folder.refuses(["check", "job.yaml"], "masks/3.png", message)
    (folder / "masks/3.png").unlink()
    folder.refuses(["check", "job.yaml"], "has no mask for", "images/3.png")
