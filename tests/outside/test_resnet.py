"""The published ResNet-18, through predict and ONNX Runtime, against that network written in NumPy.

The weights are timm/resnet18.a1_in1k (Wightman, Touvron and Jégou 2021; Apache 2.0).
"""

import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import yaml
from huggingface_hub import hf_hub_download
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from safetensors.numpy import load_file

from conftest import ROOT


def windows(x, size, stride):
    """Padded with zeros, which also suits a max pool after a ReLU."""
    padded = np.pad(x, [(0, 0), (0, 0), (size // 2,) * 2, (size // 2,) * 2])
    return sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]


def logits_of(x, tensors):
    def normed(x, conv, norm, stride=1):
        weight = tensors[f"{conv}.weight"]
        y = np.tensordot(windows(x, weight.shape[-1], stride), weight, [(1, 4, 5), (1, 2, 3)])
        y = (y - tensors[f"{norm}.running_mean"]) / np.sqrt(tensors[f"{norm}.running_var"] + 1e-5)
        return (y * tensors[f"{norm}.weight"] + tensors[f"{norm}.bias"]).transpose(0, 3, 1, 2)

    x = windows(normed(x.astype("f8"), "conv1", "bn1", 2).clip(0), 3, 2).max((4, 5))
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in tensors else 1
        y = normed(normed(x, f"{block}.conv1", f"{block}.bn1", stride).clip(0), f"{block}.conv2", f"{block}.bn2")
        x = (y + (normed(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if stride == 2 else x)).clip(0)
    return x.mean((2, 3)) @ tensors["fc.weight"].T + tensors["fc.bias"]


def published_run(folder, *options):
    """Returns the file as it was published."""
    published = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    (folder / "run").mkdir()
    shutil.copy(ROOT / "examples/resnet/resnet18.yaml", folder / "run/job.yaml")
    script = ROOT / "examples/resnet/rename_weights.py"
    subprocess.run([sys.executable, script, published, folder / "run/model.safetensors", *options], check=True)
    return published


def test_published_weights(folder, random):
    published = published_run(folder)
    images = random.normal(size=(2, 3, 14, 14)).repeat(16, 2).repeat(16, 3).astype("f4")
    want = logits_of(images, load_file(published))

    got = folder.predict("run", "--input", folder.save(input=images)["input"])
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-4)
    folder.run("export", "run", "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    np.testing.assert_allclose(session.run(None, {"input": images})[0], want, rtol=0, atol=1e-4)


def test_published_weights_on_a_file_with_the_manuals_data_section(folder, random):
    published = published_run(folder)
    section = yaml.safe_load((ROOT / "docs/images.md").read_text().split("```yaml")[1].split("```")[0])
    job = folder / "run/job.yaml"
    job.write_text(yaml.safe_dump(yaml.safe_load(job.read_text()) | section))
    pixels = random.integers(0, 256, (16, 16, 3), np.uint8).repeat(16, 0).repeat(16, 1)
    Image.fromarray(pixels).save(folder / "photo.png")
    centre = pixels[None, 16:-16, 16:-16]
    normalized = (centre / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    want = logits_of(normalized.transpose(0, 3, 1, 2), load_file(published))

    np.testing.assert_allclose(folder.predict("run", "--input", "photo.png"), want, rtol=0, atol=1e-4)
    folder.run("export", "run", "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    np.testing.assert_allclose(session.run(None, {"input": centre.transpose(0, 3, 1, 2)})[0], want, rtol=0, atol=1e-4)


def test_a_new_last_layer_starts_with_even_odds(folder, random):
    published_run(folder, "--classes", "4")
    images = folder.save(input=random.normal(size=(1, 3, 224, 224)))["input"]
    got = folder.predict("run", "--input", images, "--probabilities", "--set", "model.18.dense.units=4")
    np.testing.assert_array_equal(got, [[0.25] * 4])
