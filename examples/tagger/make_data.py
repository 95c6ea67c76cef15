"""make_data.py [JETS] writes toy jets for job.yaml into the current folder.

Heavy flavours have a few tracks that miss the vertex.
"""

import sys

import h5py
import numpy as np

MOST_TRACKS = 24
FLAVOURS = np.array([b"light", b"charm", b"bottom"])


def write_jets(path: str, count: int, rng: np.random.Generator) -> None:
    flavour, shape = rng.integers(3, size=count), (count, MOST_TRACKS)
    pt = 20 + rng.exponential(60, count)
    # A track comes from the vertex (0), or from the decay of a charm (1) or a bottom hadron (2).
    origin = np.where(rng.random(shape) < 0.35, flavour[:, None], 0)
    flight = np.array([0, 3, 8])[origin] * np.sqrt(pt / 80)[:, None] * rng.gamma(3, 1 / 3, shape)
    jets = {"pt": pt, "eta": rng.uniform(-2.5, 2.5, count), "flavour": FLAVOURS[flavour],
            "weight": rng.uniform(0.5, 1.5, count)}
    tracks = {
        "d0": rng.normal(flight),
        "z0": rng.normal(flight / 2),
        "pt_share": rng.beta(1 + origin, 12),
        "dr": rng.rayleigh(0.15 / (1 + origin / 2)),
        "origin": np.where(rng.random(shape) < 0.05, -1, origin),
        "valid": np.arange(MOST_TRACKS) < rng.poisson(10, (count, 1)),
    }
    with h5py.File(path, "w") as file:
        for name, fields in {"jets": jets, "tracks": tracks}.items():
            values = [field.astype("f4") if field.dtype == "f8" else field for field in fields.values()]
            file[name] = np.rec.fromarrays(values, names=",".join(fields))


if __name__ == "__main__":
    generator, total = np.random.default_rng(0), int(sys.argv[1]) if sys.argv[1:] else 20_000
    write_jets("train.h5", total, generator)
    write_jets("valid.h5", total // 5, generator)
