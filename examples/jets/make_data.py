"""Writes toy jets for job.yaml into the current folder. Signal jets hold a few tracks that miss the vertex."""

import numpy as np

MOST_TRACKS = 24


def write_jets(name: str, jets: int, rng: np.random.Generator) -> None:
    label = rng.integers(2, size=jets)
    count = np.minimum(rng.poisson(10, jets), MOST_TRACKS)
    tracks = rng.normal(size=(jets, MOST_TRACKS, 4)).astype(np.float32)
    displaced = (rng.random((jets, MOST_TRACKS)) < 0.3) & (label[:, None] == 1)
    tracks[..., 0] += displaced * rng.exponential(4, displaced.shape)
    tracks[np.arange(MOST_TRACKS) >= count[:, None]] = np.nan
    weight = rng.normal(1, 0.5, jets)  # a few are negative, as from a next-to-leading-order generator
    for role, values in {"tracks": tracks, "count": count, "label": label, "weight": weight}.items():
        np.save(f"{name}_{role}.npy", values)


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    write_jets("train", 20_000, generator)
    write_jets("valid", 4_000, generator)
