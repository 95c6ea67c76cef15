"""Renames a ResNet's tensors from timm's or torchvision's names to those of the jobs beside this script.

    python rename_weights.py model.safetensors resnet18.safetensors

Needs numpy and safetensors.
"""

import argparse
import re

import numpy as np
from safetensors.numpy import load_file, save_file

STEM = {"conv1": 0, "bn1": 1}
FIRST_BLOCK = 4  # after the stem's convolution, norm, ReLU and pool


def block_of(name: str) -> tuple[int, ...]:
    """(stage, block), or nothing outside the blocks."""
    found = re.match(r"layer(\d+)\.(\d+)\.", name)
    return tuple(map(int, found.groups())) if found else ()


def renamed(name: str, blocks: list[tuple[int, ...]]) -> str:
    *path, tensor = name.split(".")
    if path == ["fc"]:
        return f"{FIRST_BLOCK + 2 * len(blocks) + 1}.{tensor}"
    if not block_of(name):
        return f"{STEM[path[0]]}.{tensor}"
    layer = FIRST_BLOCK + 2 * blocks.index(block_of(name))  # a ReLU follows each block
    if path[2] == "downsample":
        return f"{layer}.shortcut.{path[3]}.{tensor}"
    step = 3 * (int(path[2][-1]) - 1)  # convolution, norm, ReLU
    return f"{layer}.body.{step + path[2].startswith('bn')}.{tensor}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source")
    parser.add_argument("result")
    parser.add_argument("--classes", type=int, help="start the last layer from zeros, with so many outputs")
    arguments = parser.parse_args()
    tensors = load_file(arguments.source)
    if arguments.classes:
        tensors["fc.weight"] = np.zeros((arguments.classes, tensors["fc.weight"].shape[1]), np.float32)
        tensors["fc.bias"] = np.zeros(arguments.classes, np.float32)
    blocks = sorted(set(map(block_of, tensors)) - {()})
    save_file({renamed(name, blocks): values for name, values in tensors.items()}, arguments.result)


if __name__ == "__main__":
    main()
