"""Image files other than 8-bit JPEG and PNG, against Pillow and NumPy."""

import itertools
import struct

import numpy as np
import pytest
from PIL import Image

from conftest import assert_same_model, fitted
from test_images import SMALL, SOFTMAX, encoded, evaluation_sees, framed, noise, photo, save, training_sees
from test_onnx import assert_matches, exported


def tiff(pixels, order="<", tile=None, planar=False, kind=2):
    """Of [H, W, C], in arrangements that Pillow does not write."""
    height, width, channels = pixels.shape
    rows, cols = tile or (3, width)
    padded = np.pad(pixels, [(0, -height % rows if tile else 0), (0, -width % cols), (0, 0)])
    padded = padded.astype(pixels.dtype.newbyteorder(order))
    blocks = [plane[top : top + rows, left : left + cols].tobytes()
              for plane in (np.moveaxis(padded, 2, 0) if planar else [padded])
              for top in range(0, height, rows) for left in range(0, width, cols)]
    sizes = [len(block) for block in blocks]
    starts = (8 + np.cumsum([0, *sizes[:-1]])).tolist()
    tags = {256: [width], 257: [height], 258: [8 * pixels.itemsize], 262: [kind], 277: [channels], 284: [1 + planar]}
    tags |= {322: [cols], 323: [rows], 324: starts, 325: sizes} if tile else {273: starts, 278: [rows], 279: sizes}
    body, entries = b"".join(blocks), b""
    for tag, values in sorted(tags.items()):
        entries += struct.pack(f"{order}2H2I", tag, 4, len(values), values[0] if len(values) == 1 else 8 + len(body))
        body += struct.pack(f"{order}{len(values)}I", *values)
    header = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(body))
    return header + body + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)


def test_each_format_gives_pillows_pixels(folder, random):
    image = photo(random, 30, 41)
    grey, clear = image.convert("L"), image.copy()
    clear.putalpha(grey)
    kinds = {"colour": image, "grey": grey, "alpha": clear, "bits": image.convert("1"), "palette": image.quantize(99)}
    files = {f"{name}.{ending}": (kinds[name], {}) for name, ending in itertools.product(kinds, ["bmp", "tif", "webp"])}
    files |= {f"{name}.tiff": (image, {"compression": name}) for name in ["tiff_lzw", "tiff_adobe_deflate", "jpeg"]}
    files |= {
        "fax.tif": (kinds["bits"], {"compression": "group4"}), "cmyk.TIF": (image.convert("CMYK"), {}),
        "grey-alpha.tif": (clear.convert("LA"), {}), "big.tif": (image, {"big_tiff": True}),
        "lossless.webp": (clear, {"lossless": True}), "really-webp.jpg": (image, {"format": "WEBP"}),
        "moving.webp": (image, {"save_all": True, "append_images": [grey]}), "no-ending": (image, {"format": "BMP"}),
        "palette.gif": (kinds["palette"], {}), "colour.ppm": (image, {}), "grey.pgm": (grey, {}),
    }
    for orientation, (name, ending) in itertools.product(range(1, 9), [("colour", "tif"), ("palette", "tif"),
                                                                       ("colour", "webp")]):
        exif = Image.Exif()
        exif[0x112] = orientation
        files[f"turned-{orientation}-{name}.{ending}"] = (kinds[name], {"exif": exif})
    for name, (content, options) in files.items():
        save(content, folder / "in" / name, **options)
    seen = evaluation_sees(folder, "in", [3, 21, 18], resize=24)
    assert not folder.said
    for name, pixels in zip(sorted(files), seen, strict=True):
        with (folder / "in" / name).open("rb") as file:
            np.testing.assert_allclose(pixels, framed(file, [21, 18], 24), atol=1, err_msg=name)


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_tiffs_keep_their_levels_in_any_arrangement(folder, random, kind):
    white = np.iinfo(kind).max
    pixels = random.integers(0, white + 1, (20, 35, 3), kind)
    (folder / "in").mkdir()
    for i, options in enumerate(itertools.product("<>", [None, (16, 16)], [False, True])):
        (folder / f"in/{i}.tif").write_bytes(tiff(pixels, *options))
    (folder / "in/8.tif").write_bytes(tiff(white - pixels[..., :1], kind=0))
    *colour, inverted = evaluation_sees(folder, "in", [3, 20, 35], white)
    np.testing.assert_array_equal(colour, [np.moveaxis(pixels, 2, 0)] * 8)
    np.testing.assert_array_equal(inverted, [pixels[..., 0]] * 3)
    if kind == np.uint16:
        rounded = evaluation_sees(folder, "in/0.tif", [3, 20, 35], bits=8)
        np.testing.assert_array_equal(rounded[0], np.rint(colour[0] / 257))


def test_sixteen_bits_are_resized_as_floats_are(folder, random):
    levels = random.integers(0, 65536, (23, 31), np.uint16)
    levels[:9] = 65535
    for name in "a.png", "b.tif":
        save(Image.fromarray(levels), folder / "in" / name)
    want = np.array(Image.fromarray(levels.astype("f4")).resize((12, 10), Image.BILINEAR))
    for pixels in evaluation_sees(folder, "in", [1, 10, 12], 65535, resize=[10, 12]):
        np.testing.assert_allclose(pixels[0], want, atol=3)


def write_deep(folder, random, count=6):
    levels = random.integers(1000, 1200, (count, 1, 5, 6), np.uint16)
    for i, image in enumerate(levels):
        save(Image.fromarray(image[0]), folder / f"deep/{i}.{['png', 'tif'][i % 2]}")
    return levels


@pytest.mark.parametrize("options", [{}, {"stream": True}, {"augment": "random_crop"}])
def test_training_sees_sixteen_bits_beside_eight(folder, random, options):
    levels = write_deep(folder, random)
    save(Image.new("L", (6, 5), 3), folder / "plain/0.png")
    seen = training_sees(folder, {"folder": ["deep", "plain"]}, 7, [1, 5, 6], images={"channels": 1, "size": [5, 6]},
                         **options)
    np.testing.assert_allclose(65535 * seen, [*levels, np.full((1, 5, 6), 3 * 257)], atol=0.01)


def test_a_model_of_sixteen_bits_takes_arrays_and_exports(folder, random):
    levels = write_deep(folder, random)
    np.save(folder / "y.npy", np.arange(6) % 3)
    data = {"train": {"folder": "deep", "target": "y.npy"}, "images": {"channels": 1}, "standardize": True}
    run = folder.train(data, SMALL, SOFTMAX)
    assert float(fitted(run)["deviation"][0]) == pytest.approx(levels.std() / 65535, rel=1e-5)
    assert_same_model(folder.train(data, SMALL, SOFTMAX, ranks=2), run, 1e-5)
    want = folder.predict(run, "--input", "deep")
    assert_matches(folder, run, exported(folder, run), {"input": levels})
    np.testing.assert_allclose(folder.predict(run, "--input", "input.npy"), want, atol=1e-4)


def test_no_image_is_passed_over(folder, random):
    image = noise(random, 40, 40)
    for name in "abc":
        save(image, folder / f"pets/{name}/0.png")
    folder.write_job({"train": {"folder": "pets"}}, SMALL, SOFTMAX)
    cases = [(kind.lower(), encoded(image, kind)[:-300], "broken") for kind in ["BMP", "TIFF", "WEBP", "GIF", "PPM"]]
    for ending, content, reason in [
        *cases,
        ("tif", encoded(image, "TIFF", save_all=True, append_images=[image]), "several pages"),
        ("tif", encoded(image.convert("F"), "TIFF"), "floats"),
        ("tif", tiff(np.zeros((40, 40, 5), np.uint8), kind=1), "5 channels"),
        ("pgm", encoded(image.convert("I;16"), "PPM"), "16-bit"),
        ("heic", b"\0\0\0\x18ftypheic", "convert it"),
    ]:
        path = folder / f"pets/b/odd.{ending}"
        path.write_bytes(content)
        folder.refuses(["train", "job.yaml", "--out", "run"], path.name, reason)
        path.unlink()
    save(image, folder / "pets/b/photo.jpg_large", format="JPEG")
    folder.run("check", "job.yaml")
    assert "photo.jpg_large" in folder.said
