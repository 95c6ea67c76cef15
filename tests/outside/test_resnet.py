"""The published ResNet-18, through predict and ONNX Runtime, against that network written in NumPy.

The weights are timm/resnet18.a1_in1k (Wightman, Touvron and Jégou 2021; Apache 2.0).
"""

import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.lib.stride_tricks import sliding_window_view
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


def test_published_weights(folder, random):
    published = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    (folder / "run").mkdir()
    shutil.copy(ROOT / "examples/resnet/resnet18.yaml", folder / "run/job.yaml")
    script = ROOT / "examples/resnet/rename_weights.py"
    subprocess.run([sys.executable, script, published, folder / "run/model.safetensors"], check=True)
    images = random.normal(size=(2, 3, 14, 14)).repeat(16, 2).repeat(16, 3).astype("f4")
    want = logits_of(images, load_file(published))

    got = folder.predict("run", "--input", folder.save(input=images)["input"])
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-4)
    folder.run("export", "run", "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    np.testing.assert_allclose(session.run(None, {"input": images})[0], want, rtol=0, atol=1e-4)
