#!/usr/bin/env python3
"""Times training's way from JPEG files to a normalised batch against PyTorch's DataLoader, on the same cores.

Needs numpy, Pillow and torchvision. Both take RandomResizedCrop(224), a flip and normalisation, from the page cache.
Lockstep also takes each batch to the device and through a tiny model; the DataLoader's batches are only received.
"""

import argparse
import json
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision import datasets, transforms

CORES = len(os.sched_getaffinity(0))
MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
# Height and width: mostly ImageNet's usual ones, and one picture in 32 from a camera.
SIZES = [(375, 500)] * 14 + [(333, 500)] * 8 + [(500, 375)] * 5 + [(240, 320)] * 4 + [(1200, 1600)]
PICTURES, CLASSES = 4 * len(SIZES), 8
JOB = f"""
data:
  train: {{folder: images}}
  images: {{size: 224}}
  augment: [random_resized_crop, flip]
  standardize: {{mean: {MEAN}, deviation: {DEVIATION}}}
model: [max_pool: {{kernel: 1, stride: 32}}, flatten, dense: {{units: {CLASSES}}}]
loss: softmax_cross_entropy
optimizer: sgd
train: {{batch: 1, steps: 1}}
"""


def write_picture(path: Path, seed: int) -> None:
    """Noise at several scales, so that it compresses about as ImageNet's photographs do."""
    random = np.random.default_rng(seed)
    height, width = SIZES[seed % len(SIZES)]
    pixels = np.zeros((height, width, 3), np.float32)
    for cell, share in (64, 0.4), (8, 0.3), (2, 0.15), (1, 0.15):
        noise = Image.fromarray(random.integers(0, 256, (height // cell, width // cell, 3), np.uint8))
        pixels += share * np.asarray(noise.resize((width, height), Image.Resampling.BILINEAR))
    Image.fromarray(pixels.astype(np.uint8)).save(path, quality=88, subsampling=0 if seed % 3 == 0 else 2)


def write_folder(root: Path, count: int) -> float:
    """Links a few pictures under many names. Returns their mean size in kB."""
    pictures = [root / f"{i}.jpg" for i in range(PICTURES)]
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(write_picture, pictures, range(PICTURES)))
    for i in range(CLASSES):
        (root / f"images/{i}").mkdir(parents=True)
    for i in range(count):
        (root / f"images/{i % CLASSES}/{i}.jpg").hardlink_to(pictures[i % PICTURES])
    return sum(path.stat().st_size for path in pictures) / PICTURES / 1e3


def cpu_seconds(work: Callable[[], object]) -> float:
    def used() -> float:
        return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))

    start = used()
    work()
    return used() - start


def time_lockstep(program: Path, device: str, root: Path, batch: int, steps: int) -> tuple[float, float]:
    """Images a second, from `bench`; and CPU seconds an image, from what `steps` further steps of `train` add."""

    def run(command: str, *words: str) -> str:
        line = [str(program), command, "job.yaml", "--device", device, "--set", f"train.batch={batch}", *words]
        return subprocess.run(line, cwd=root, check=True, stdout=subprocess.PIPE, text=True).stdout

    (root / "job.yaml").write_text(JOB)
    rate = json.loads(run("bench", "--json"))["examples_per_s"]
    short = cpu_seconds(lambda: run("train", "--out", "short"))
    long = cpu_seconds(lambda: run("train", "--out", "long", "--set", f"train.steps={1 + steps}"))
    return rate, (long - short) / (steps * batch)


def time_pytorch(root: Path, batch: int) -> tuple[float, float]:
    """The same for one epoch. The rate leaves out the start of the workers, and the first batch of each."""
    steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    images = datasets.ImageFolder(root / "images", transforms.Compose([*steps, transforms.Normalize(MEAN, DEVIATION)]))
    loader = torch.utils.data.DataLoader(images, batch, shuffle=True, num_workers=CORES)
    arrivals: list[float] = []
    seconds = cpu_seconds(lambda: arrivals.extend(time.perf_counter() for _ in loader))
    return (len(arrivals) - CORES) * batch / (arrivals[-1] - arrivals[CORES - 1]), seconds / len(images)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--batches-per-core", type=int, default=12)
    options = parser.parse_args()
    batch, steps = options.batch, options.batches_per_core * CORES
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        print(f"{batch * steps} files of {write_folder(root, batch * steps):.0f} kB on average, {CORES} cores")
        results = {
            "lockstep": time_lockstep(options.program.resolve(), options.device, root, batch, steps),
            "pytorch": time_pytorch(root, batch),
        }
    for name, (rate, seconds) in results.items():
        print(f"{name:<10}{rate:8.0f} images/s  {1e3 * seconds:6.2f} ms of CPU time each")


if __name__ == "__main__":
    main()
