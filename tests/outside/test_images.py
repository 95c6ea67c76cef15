"""Image folders and augmentation, against Pillow."""

import csv
import io
import itertools
import json
import struct
import zlib

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageOps

from conftest import ROOT, assert_same_model, fitted, weights_of

SOFTMAX = "softmax_cross_entropy"
SMALL = [{"conv2d": {"channels": 4, "kernel": 3}}, "tanh", "flatten", {"dense": {"units": 3}}]
SCALING = {"mean": [0.5, 0.4, 0.3], "deviation": [0.2, 0.25, 0.5]}
MEAN, DEVIATION = (np.reshape(values, (3, 1, 1)) for values in SCALING.values())


def noise(random, height, width):
    return Image.fromarray(random.integers(0, 256, (height, width, 3), np.uint8))


def photo(random, height, width):
    """Detail at every scale, and less of the finer."""
    layers = [noise(random, -(-height // cell), -(-width // cell)).resize((width, height), Image.BICUBIC)
              for cell in (64, 16, 4, 1)]
    return Image.fromarray(np.average(np.array(layers), 0, [8, 4, 2, 1]).astype(np.uint8))


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


def save_weight(path, weight):
    header = json.dumps({"w.weight": {"dtype": "F32", "shape": weight.shape, "data_offsets": [0, 4 * weight.size]}})
    path.write_bytes(len(header).to_bytes(8, "little") + header.encode() + weight.astype("<f4").tobytes())


def planes(image):
    return np.atleast_3d(image).transpose(2, 0, 1).astype(float)


def framed(path, size, resize=None, mode="RGB"):
    """Resize and CenterCrop, as torchvision does them."""
    image = ImageOps.exif_transpose(Image.open(path)).convert(mode)
    if isinstance(resize, int):
        resize = [resize * side // min(image.size) for side in image.size[::-1]]
    image = image.resize(resize[::-1], Image.BILINEAR) if resize else image
    top, left = round((image.height - size[0]) / 2), round((image.width - size[1]) / 2)
    return planes(image.crop((left, top, left + size[1], top + size[0])))


def evaluation_sees(folder, path, shape, white=255, **images):
    """The pixels, from 0 to `white`, by a run whose model changes nothing."""
    model = [{"conv2d": {"channels": shape[0], "kernel": 1, "bias": False, "name": "w"}}]
    data = {"train": {"folder": "gone"}, "images": images, "shape": shape,
            "fitted": {"examples": 1, "format": 2, "pixels": True},
            "augment": ["random_resized_crop", {"flip": {"p": 1}}]}
    folder.write_job(data, model, "mse")
    save_weight(folder / "model.safetensors", np.eye(shape[0])[..., None, None])
    return np.rint(white * folder.predict(".", "--input", path))


def training_sees(folder, part, count, shape, epochs=1, stream=False, **data):
    """The mean over the epochs of each example. With one-hot targets, SGD from 0 adds it to its own row of weights."""
    rate = 1e-9
    np.save(folder / "eye.npy", np.eye(count))
    save_weight(folder / "zero.safetensors", np.zeros((count, np.prod(shape))))
    model = ["flatten", {"dense": {"units": count, "bias": False, "name": "w"}}]
    run = folder.train({"train": {**part, "target": "eye.npy"}, **data}, model, "mse", lr=rate, batch=count,
                       epochs=epochs, init="zero.safetensors", stream_data=stream)
    return weights_of(run).reshape(count, *shape) * count**2 / (2 * rate * epochs)


def write_classes(folder, random, root="pets", each=6):
    for name, i in itertools.product(["dog", "cat", "10"], range(each)):
        save(photo(random, *random.integers(12, 40, 2)), folder / root / name / f"{i}.{['jpg', 'png'][i % 2]}")
    return {"train": {"folder": root}, "images": {"resize": 12, "size": 10}}


@pytest.mark.parametrize(("size", "resize", "mode"),
                         [([24, 24], None, "RGB"), ([20, 25], 31, "RGB"), ([17, 30], [19, 33], "L")])
def test_resizing_is_within_a_level_of_pillow(folder, random, size, resize, mode):
    sizes = [(1, 1), (2, 90), (9, 7), (24, 24), (31, 58), (75, 47), (90, 91)]
    for height, width in sizes:
        for kind in "jpg", "png":
            save(noise(random, height, width), folder / f"in/{height}x{width}.{kind}", quality=95)
    save(noise(random, 700, 1100), folder / "in/large.png")
    options = {"resize": resize} if resize else {}
    seen = evaluation_sees(folder, "in", [len(mode), *size], size=size, **options)
    for path, pixels in zip(sorted((folder / "in").iterdir()), seen, strict=True):
        expected = framed(path, size, resize or size[0])
        if mode == "L":
            expected = planes(Image.fromarray(expected.transpose(1, 2, 0).astype(np.uint8)).convert("L"))
        np.testing.assert_allclose(pixels, expected, atol=1, err_msg=path.name)


def test_large_jpegs_stay_close_when_the_decoder_shrinks_them(folder, random):
    for i, (height, width) in enumerate([(150, 333), (301, 290), (563, 1001), (1499, 1203)]):
        exif = Image.Exif()
        exif[0x112] = [1, 6, 3, 7][i]
        save(photo(random, height, width), folder / f"in/{i}.jpg", quality=90, exif=exif, progressive=i == 2)
    for i, pixels in enumerate(evaluation_sees(folder, "in", [3, 32, 32], resize=36)):
        difference = np.abs(pixels - framed(folder / f"in/{i}.jpg", [32, 32], 36))
        assert difference.mean() < 0.7 and difference.max() <= 4, i


def interlaced_png(image):
    """Of 16-bit colour, which Pillow reads but does not write."""
    pixels = (np.array(image, np.uint16) * 257).astype(">u2")
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    rows = b"".join(b"\0" + row.tobytes() for y, x, down, across in passes for row in pixels[y::down, x::across])
    chunks = [b"IHDR" + struct.pack(">2I5B", *image.size, 16, 2, 0, 0, 1), b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)


def test_files_as_people_save_them(folder, random):
    image = photo(random, 30, 41)
    grey, clear = image.convert("L"), image.copy()
    clear.putalpha(grey)
    files = {
        "upper.JPG": (image, {}), "progressive.jpeg": (image, {"progressive": True}), "grey.jpg": (grey, {}),
        "full-colour.jpg": (image, {"subsampling": 0}), "half-colour.jpg": (image, {"subsampling": 1}),
        "cmyk.jpg": (Image.merge("CMYK", [*image.split(), grey]), {}),
        "restarts.jpg": (image, {"restart_marker_rows": 1}), "really-png.jpg": (image, {"format": "PNG"}),
        "really-jpeg.png": (image, {"format": "JPEG"}), "grey.PNG": (grey, {}), "alpha.png": (clear, {}),
        "grey-alpha.png": (clear.convert("LA"), {}), "bits.png": (image.convert("1"), {}),
        "palette.png": (image.quantize(200), {}), "süß 4, bits.png": (image.quantize(9), {"transparency": 3}),
    }
    for orientation, kind in itertools.product(range(10), ["jpg", "png"]):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif.update({0x10F: "a maker", 0x112: orientation})
        files[f"turned-{orientation}.{kind}"] = (image, {"exif": exif})
    for name, (content, options) in files.items():
        save(content, folder / "in" / name, **options)
    (folder / "in/interlaced.png").write_bytes(interlaced_png(image))
    expected = {path.name: framed(path, [21, 18], 24) for path in (folder / "in").iterdir()}
    save(Image.fromarray(np.array(grey, np.uint16) * 257), folder / "in/sixteen.png")
    jpeg = (folder / "in/upper.JPG").read_bytes()
    (folder / "in/trailer.jpg").write_bytes(jpeg + b"a phone's own data")
    (folder / "in/stray-bytes.jpg").write_bytes(jpeg.replace(b"\xff\xdb", b"abc\xff\xdb", 1))
    expected["sixteen.png"] = expected["grey.PNG"]
    expected["trailer.jpg"] = expected["stray-bytes.jpg"] = expected["upper.JPG"]
    for name, pixels in zip(sorted(expected), evaluation_sees(folder, "in", [3, 21, 18], resize=24), strict=True):
        np.testing.assert_allclose(pixels, expected[name], atol=1, err_msg=name)


def test_a_folder_from_training_to_export(folder, random):
    data = {**write_classes(folder, random), "valid": 0.25, "standardize": True}
    clean = folder.train(data, SMALL, SOFTMAX)
    assert fitted(clean)["classes"] == ["10", "cat", "dog"]
    (folder / "pets/dog/more").mkdir()
    (folder / "pets/dog/5.png").rename(folder / "pets/dog/more/5.png")
    for stray in ".DS_Store", "cat/._0.jpg", ".trash/0.jpg", "__MACOSX/0.jpg", "cat/Thumbs.db", "cover.png":
        (folder / "pets" / stray).parent.mkdir(exist_ok=True)
        (folder / "pets" / stray).write_text("no image")
    run = folder.train(data, SMALL, SOFTMAX)
    assert "Thumbs.db" in folder.said and "cover.png" in folder.said and "DS_Store" not in folder.said
    assert_same_model(run, clean)
    (folder / "pets/cover.png").unlink()
    logged = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])
    assert folder.evaluate(run)["loss"] == pytest.approx(logged["valid_loss"], rel=1e-5)

    (folder / "pets").rename(folder / "moved")
    folder.run("predict", run, "--input", "moved", "--output", "out.csv", ranks=2)
    with (folder / "out.csv").open() as file:
        header, *rows = csv.reader(file)
    names, outputs = [row[0] for row in rows], np.array([row[1:] for row in rows], float)
    assert header[0] == "file" and len(names) == 18 and names == sorted(names) and names[-1] == "moved/dog/more/5.png"
    np.testing.assert_allclose(folder.predict(run, "--input", names[7]), outputs[7:8], atol=1e-5)
    accuracy = np.mean(outputs.argmax(1) == np.arange(18) // 6)
    assert folder.evaluate(run, "--input", "moved")["accuracy"] == pytest.approx(accuracy)
    (folder / "moved/cat").rename(folder / "moved/cow")
    folder.refuses(["eval", run, "--input", "moved"], "'cow'", "'cat'")

    pixels = evaluation_sees(folder, "moved", [3, 10, 10], resize=12).astype(np.uint8)
    folder.run("export", run, "model.onnx")
    exported = onnxruntime.InferenceSession(folder / "model.onnx").run(None, {"input": pixels})[0]
    np.testing.assert_allclose(exported, outputs, atol=1e-4)


@pytest.mark.parametrize(("count", "step"), [(20, 1), (1000, 2)])
def test_the_scaling_is_that_of_a_sample_of_the_files(folder, random, count, step):
    _, x = write_pngs(folder, random, count, 3, 3)
    run = folder.train({"train": {"folder": "pngs", "label": 0}, "standardize": True}, SMALL, SOFTMAX, epochs=1)
    for key, expected in ("mean", x[::step].mean((0, 2, 3))), ("deviation", x[::step].std((0, 2, 3))):
        np.testing.assert_allclose(np.array(fitted(run)[key], float), expected / 255, rtol=1e-6)


def test_a_model_trained_on_arrays_takes_files(folder, random):
    x = random.integers(0, 256, (3, 1, 8, 8), np.uint8)
    for i, image in enumerate(x):
        save(Image.fromarray(image[0]), folder / f"digits/{i}/a.png")
    arrays = folder.save(input=x, target=np.arange(3))
    run = folder.train({"train": arrays, "valid": {"folder": "digits"}}, SMALL, SOFTMAX)
    expected = folder.evaluate(run, "--input", "input.npy", "--target", "target.npy")
    assert folder.evaluate(run)["loss"] == expected["loss"] and not folder.said
    run = folder.train({"train": folder.save(input=x / 64 - 2, target=np.arange(3))}, SMALL, SOFTMAX)
    folder.refuses(["predict", run, "--input", "digits", "--output", "out.npy"], "no plain levels", "check_pixels")


def windows(image, size, padding):
    padded = np.pad(image, [(0, 0), (padding, padding), (padding, padding)])
    return {(top, left, flip): padded[:, top : top + size[0], left : left + size[1]][..., ::flip]
            for top in range(padded.shape[1] - size[0] + 1) for left in range(padded.shape[2] - size[1] + 1)
            for flip in (1, -1)}


def find(pixels, candidates, tolerance):
    matches = [key for key, candidate in candidates.items() if np.abs(pixels - candidate).max() <= tolerance]
    assert matches
    return matches[0]


def write_pngs(folder, random, count, height, width):
    images = [noise(random, height, width) for _ in range(count)]
    for i, image in enumerate(images):
        save(image, folder / f"pngs/{i:03}.png")
    x = np.array([planes(image) for image in images], np.uint8)
    np.save(folder / "x.npy", x)
    return images, x


def test_a_padded_crop_is_the_same_from_every_source(folder, random):
    count, shape = 150, [3, 6, 7]
    _, x = write_pngs(folder, random, count, *shape[1:])
    np.save(folder / "floats.npy", x / 255)
    data = {"augment": [{"random_crop": {"padding": 1}}, "flip"], "standardize": SCALING}

    def sees(part, **options):
        return 255 * (training_sees(folder, part, count, shape, **data, **options) * DEVIATION + MEAN)

    seen = sees({"input": "x.npy"})
    first = [find(pixels, windows(image, shape[1:], 1), 0.01) for pixels, image in zip(seen, x, strict=True)]
    assert len(set(first)) == 3 * 3 * 2
    for other in (sees({"input": "x.npy"}, stream=True), sees({"input": "floats.npy"}), sees({"folder": "pngs"}),
                  sees({"folder": "pngs"}, images={"size": shape[1:]})):
        np.testing.assert_allclose(other, seen, atol=0.01)
    later = 2 * sees({"input": "x.npy"}, epochs=2) - seen
    second = [find(pixels, windows(image, shape[1:], 1), 0.01) for pixels, image in zip(later, x, strict=True)]
    assert sum(a == b for a, b in zip(first, second, strict=True)) < count / 6


def test_a_random_crop_takes_any_part_of_the_resized_image(folder, random):
    images, _ = write_pngs(folder, random, 60, 12, 18)
    data = {"augment": "random_crop", "images": {"resize": 6, "size": 5}}
    seen = training_sees(folder, {"folder": "pngs"}, 60, [3, 5, 5], **data)
    found = {find(255 * pixels, windows(planes(image.resize((9, 6), Image.BILINEAR)), [5, 5], 0), 1.01)
             for pixels, image in zip(seen, images, strict=True)}
    assert found == set(itertools.product(range(2), range(5), [1]))


@pytest.mark.parametrize(("part", "size"), [({"input": "x.npy"}, [8, 9]), ({"folder": "pngs"}, [5, 4])])
def test_a_resized_crop_is_pillows_crop_and_resize(folder, random, part, size):
    images, _ = write_pngs(folder, random, 12, 8, 9)
    data = {"images": {"size": size}} if "folder" in part else {}
    augment = [{"random_resized_crop": {"scale": [0.25, 1]}}, "flip"]
    boxes = [(left, top, right, bottom) for left, right in itertools.combinations(range(10), 2)
             for top, bottom in itertools.combinations(range(9), 2) if min(right - left, bottom - top) >= 4]
    found = set()
    for image, pixels in zip(images, training_sees(folder, part, 12, [3, *size], augment=augment, **data), strict=True):
        crops = {(box, flip): planes(image.crop(box).resize(size[::-1], Image.BILINEAR))[..., ::flip]
                 for box in boxes for flip in (1, -1)}
        found.add(find(255 * pixels, crops, 1.01))
    assert len(found) >= 10 and {flip for _, flip in found} == {1, -1}


@pytest.mark.parametrize("source", ["folder", "array"])
def test_ranks_and_resuming_change_nothing(folder, random, source):
    data = {**write_classes(folder, random), "augment": ["random_resized_crop", "flip"]}
    if source == "array":
        arrays = folder.save(input=random.integers(0, 256, (18, 3, 8, 8), np.uint8), target=np.arange(18) % 3)
        data = {"train": arrays, "augment": [{"random_crop": {"padding": 2}}, "flip"]}
    data |= {"valid": 0.2, "standardize": True}
    run = folder.train(data, SMALL, SOFTMAX, batch=4, lr=0.02)
    assert_same_model(folder.train(data, SMALL, SOFTMAX, batch=4, lr=0.02, ranks=2, micro_batch=1), run, 1e-5)
    assert_same_model(folder.train(data, SMALL, SOFTMAX, batch=4, lr=0.02, ranks=3, stream_data=True), run, 1e-5)
    folder.write_job(data, SMALL, SOFTMAX, batch=4, lr=0.02)
    folder.run("train", "job.yaml", "--out", "paused", "--set", "train.steps=5")
    folder.refuses(["train", "job.yaml", "--out", "paused", "--set", "data.augment=flip"], "data.augment")
    assert "Resuming" in folder.run("train", "job.yaml", "--out", "paused")
    assert_same_model(folder / "paused", run)


def test_the_example_job(folder, random):
    for part, label in itertools.product(["train", "test"], "abcdefghij"):
        save(noise(random, 32, 32), folder / f"cifar10/{part}/{label}/0.png")
    (folder / "job.yaml").write_text((ROOT / "examples/cifar10.yaml").read_text())
    assert "kept on the device" in folder.run("check", "job.yaml")
    assert "streamed" in folder.run("check", "job.yaml", "--set", "data.augment=random_resized_crop")


def encoded(image, kind, **options):
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()


def test_a_broken_image_is_named_before_training(folder, random):
    folder.write_job(write_classes(folder, random), SMALL, SOFTMAX)
    image = noise(random, 60, 60)
    jpeg, png = encoded(image, "JPEG"), encoded(image, "PNG")
    size_at = jpeg.index(b"\xff\xc0") + 5
    for content, reason in [
        (b"", "is empty"), (b"<html>", "is no JPEG"), (encoded(image, "ICO"), "is no JPEG"), (jpeg[:100], "broken"),
        (jpeg[:-500], "Premature end"), (encoded(image, "JPEG", progressive=True)[:-500], "Premature end"),
        (png[:20], "cut short"), (png[:-500], "cut short"),
        (jpeg[:size_at] + b"\xf0\x00\xf0\x00" + jpeg[size_at + 4 :], "past the limit"),
    ]:
        (folder / "pets/dog/bad.jpg").write_bytes(content)
        folder.refuses(["train", "job.yaml", "--out", "run"], "dog/bad.jpg", reason)
    folder.refuses(["train", "job.yaml", "--out", "run"], "dog/bad.jpg", ranks=3)
    assert not (folder / "run").exists()
    progressive = encoded(image, "JPEG", progressive=True)
    first_scan = progressive[progressive.index(b"\xff\xda") :].split(b"\xff\xc4")[0]
    (folder / "pets/dog/bad.jpg").write_bytes(progressive.replace(first_scan, first_scan * 600))
    folder.refuses(["check", "job.yaml"], "dog/bad.jpg", "500 scans")


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_damage_inside_a_file_ends_all_ranks_and_the_run_resumes(folder, random, kind):
    data = {**write_classes(folder, random, each=10), "augment": "random_crop"}
    sound = encoded(noise(random, 60, 60), kind)
    (folder / "pets/dog/z.jpg").write_bytes(sound)
    run = folder.train(data, SMALL, SOFTMAX, batch=2, shuffle=False, checkpoint_every=2)
    (folder / "pets/dog/z.jpg").write_bytes(sound[:900] + sound[-12:])
    folder.refuses(["check", "job.yaml"], "dog/z.jpg")
    command = ["train", "job.yaml", "--out", "hurt"]
    folder.refuses(command, "dog/z.jpg", ranks=2)
    (folder / "pets/dog/z.jpg").write_bytes(sound)
    assert "Resuming" in folder.run(*command)
    assert_same_model(folder / "hurt", run, 1e-5)


@pytest.mark.parametrize("ranks", [1, 3])
def test_damage_that_predict_meets_leaves_no_file(folder, random, ranks):
    run = folder.train(write_classes(folder, random, each=10), SMALL, SOFTMAX, batch=3, epochs=1)
    sound = encoded(noise(random, 60, 60), "PNG")
    (folder / "pets/dog/8.png").write_bytes(sound[:900] + sound[-12:])
    (folder / "out.csv").write_text("earlier scores")
    folder.refuses(["predict", run, "--input", "pets", "--output", "out.csv"], "dog/8.png", ranks=ranks)
    assert [path.read_text() for path in folder.path.glob("out.csv*")] == ["earlier scores"]


def test_init_writes_a_job_that_learns_a_folder(folder, random):
    for part, (channel, name), i in itertools.product(["train", "val"], enumerate(["red", "green", "blue"]), range(6)):
        pixels = np.array(noise(random, *random.integers(12, 20, 2))) // 2
        pixels[..., channel] += 100
        save(Image.fromarray(pixels), folder / f"colours/{part}/{name}/{i}.png")
    (folder / "jobs").mkdir()
    folder.run("init", "colours", "--output", "jobs/split.yaml")
    folder.run("train", "jobs/split.yaml", "--out", "run")
    scores = folder.evaluate("run")
    assert (scores["classes"], scores["examples"], scores["accuracy"]) == (["blue", "green", "red"], 18, 1)

    folder.run("init", "colours/train")
    assert "14 examples" in folder.run("check", "job.yaml") and not folder.said
    folder.run("check", "job.yaml", "--set", "data.train.folder=colours")
    assert "did you mean" in folder.said
    folder.refuses(["init", "colours/train/red", "--output", "other.yaml"], "folder for each class")


def test_mistakes_in_the_job(folder, random):
    data = write_classes(folder, random, each=1)
    arrays = folder.save(input=np.zeros((3, 3, 10, 10), np.uint8), target=np.arange(3))
    np.save(folder / "flat.npy", np.zeros((3, 4)))
    (folder / "empty").mkdir()
    (folder / "loop/a").mkdir(parents=True)
    (folder / "loop/a/up").symlink_to("..")
    for change, *parts in [
        ({"images": {}}, "cat/0.jpg", "data.images.size"),
        ({"images": {"size": 20, "resize": 10}}, "larger than"),
        ({"images": {"size": 10, "channels": 2}}, "channels"),
        ({"augment": "flop"}, "'flip'"),
        ({"augment": ["random_crop", "random_resized_crop"]}, "at most one crop"),
        ({"augment": {"random_resized_crop": {"scale": [0.5, 0.1]}}}, "least"),
        ({"train": {"folder": "pets/cat"}}, "folder for each class"),
        ({"train": {"folder": "empty"}}, "without images"),
        ({"train": {"folder": "loop"}}, "32 levels"),
        ({"train": [{"folder": "pets"}, arrays]}, "cannot be one set"),
        ({"train": arrays}, "for image files"),
        ({"train": {**arrays, "input": "flat.npy"}, "images": {}, "augment": "flip"}, "needs images"),
        ({"train": {**arrays, "target": "input.npy"}, "images": {}, "augment": "flip"}, "has targets of shape"),
    ]:
        folder.write_job(data | change, SMALL, SOFTMAX)
        folder.refuses(["check", "job.yaml"], *parts)
