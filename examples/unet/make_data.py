"""make_data.py [PICTURES] writes noisy discs and squares, and their masks, for job.yaml into the current folder.

Colours are random, so only a shape's outline tells its class.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

SIDE = 48


def write_pictures(folder: Path, count: int, rng: np.random.Generator) -> None:
    rows, cols = np.mgrid[:SIDE, :SIDE]
    for index in range(count):
        image, mask = np.full((SIDE, SIDE, 3), rng.uniform(0, 80, 3)), np.zeros((SIDE, SIDE), np.uint8)
        for kind in rng.integers(1, 3, size=3):
            down, across = rows - rng.integers(SIDE), cols - rng.integers(SIDE)
            distance = np.hypot(down, across) if kind == 1 else np.maximum(abs(down), abs(across))
            inside = distance < rng.uniform(5, 9)
            image[inside], mask[inside] = rng.uniform(100, 255, 3), kind
        for name, pixels in {"images": rng.normal(image, 15).clip(0, 255).astype(np.uint8), "masks": mask}.items():
            (folder / name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / name / f"{index:04}.png")


if __name__ == "__main__":
    generator, total = np.random.default_rng(0), int(sys.argv[1]) if sys.argv[1:] else 800
    write_pictures(Path("train"), total, generator)
    write_pictures(Path("valid"), total // 8, generator)
