#!/usr/bin/env python3
"""Compare examples/gpt2, on the published weights, with the transformers library: logits, then ten steps' losses.

    published_gpt2.py build/lockstep [--device cuda --precision bf16]

Downloads openai-community/gpt2 (550 MB). Needs torch, transformers and pyyaml.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import yaml
from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer, GPT2LMHeadModel

from check import TOLERANCES, distance, run

MODEL = "openai-community/gpt2"
ROOT = Path(__file__).resolve().parents[2]
STEPS, BATCH, LENGTH, RATE = 10, 2, 32, 5e-5


def write_job(folder, windows, precision):
    example = ROOT / "examples/gpt2"
    published = hf_hub_download(MODEL, "model.safetensors")
    subprocess.run([sys.executable, example / "rename_weights.py", published, folder / "gpt2.safetensors"], check=True)
    np.save(folder / "input.npy", windows[:, :-1].numpy())
    np.save(folder / "target.npy", windows[:, 1:].numpy())
    np.save(folder / "first.npy", windows[:BATCH, :-1].numpy())
    job = yaml.safe_load((example / "job.yaml").read_text()) | {
        "data": {"train": {"input": "input.npy", "target": "target.npy"}},
        "optimizer": {"adamw": {"lr": RATE}},
        "schedule": "constant",
        "train": {"batch": BATCH, "steps": STEPS, "shuffle": False, "log_every": 1, "precision": precision,
                  "init": "gpt2.safetensors"},
    }
    (folder / "job.yaml").write_text(yaml.safe_dump(job))


def with_lockstep(args, folder):
    def lockstep(*words):
        run([str(args.binary.resolve()), *words, "--device", args.device], 1, folder)

    # A step at a rate of 0 makes a run folder with the weights as they are.
    lockstep("train", "job.yaml", "--out", "start", "--set", "train.steps=1", "--set", "optimizer.adamw.lr=0")
    lockstep("predict", "start", "--input", "first.npy", "--output", "logits.npy")
    lockstep("train", "job.yaml", "--out", "tuned")
    records = map(json.loads, (folder / "tuned/metrics.jsonl").read_text().splitlines())
    return np.load(folder / "logits.npy"), [record["loss"] for record in records if "loss" in record]


def with_transformers(windows):
    model = GPT2LMHeadModel.from_pretrained(MODEL).eval()  # no dropout
    logits = model(windows[:BATCH, :-1]).logits.detach()
    optimizer, losses = torch.optim.AdamW(model.parameters(), lr=RATE), []
    for batch in windows.split(BATCH):
        loss = torch.nn.functional.cross_entropy(model(batch[:, :-1]).logits.flatten(0, 1), batch[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return logits, losses


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", choices=TOLERANCES, default="fp32")
    args = parser.parse_args()
    # The same two windows in every step, so that the losses depend strongly on the updates.
    tokens = AutoTokenizer.from_pretrained(MODEL)((ROOT / "docs/architecture.md").read_text()[:1000])["input_ids"]
    windows = torch.tensor(tokens[:BATCH * (LENGTH + 1)]).view(BATCH, -1).repeat(STEPS, 1)
    with tempfile.TemporaryDirectory() as scratch:
        write_job(Path(scratch), windows, args.precision)
        logits, losses = with_lockstep(args, Path(scratch))
    want_logits, want_losses = with_transformers(windows)
    for name, values in ("Lockstep", losses), ("PyTorch", want_losses):
        print(f"{name:9}", *(f"{loss:.5f}" for loss in values))
    # GPT-2's logits lie near -100, which would hide their errors.
    centre = want_logits.mean(-1, keepdim=True)
    errors = {"output": distance("logits", torch.from_numpy(logits) - centre, want_logits - centre),
              "loss": distance("losses", losses, want_losses)}
    limits = TOLERANCES[args.precision]
    for kind, error in errors.items():
        print(f"{kind} off by {error:.1e} (limit {limits[kind]:.0e})")
    return 0 if all(error <= limits[kind] for kind, error in errors.items()) else 1


if __name__ == "__main__":
    sys.exit(main())
