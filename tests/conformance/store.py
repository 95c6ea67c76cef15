#!/usr/bin/env python3
"""Record PyTorch's results for cases of cases.yaml in stored/, where stored_test.cpp replays them.

    store.py 'dense-*' 'conv-*' 'optimizer-*' 'seq-*'

Needs torch, numpy, safetensors and pyyaml.
"""

import argparse
import fnmatch
import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch
import yaml
from safetensors.torch import save_file

from check import prepare
from reference import Options

HERE = Path(__file__).parent
STORED = HERE / "stored"


def store(name: str, case: Options) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        torch.manual_seed(0)
        want = prepare(case, "fp32", folder)
        shutil.copy(folder / "job.yaml", STORED / f"{name}.yaml")
        tensors = {f"data/{file.name}": torch.from_numpy(np.load(file)) for file in folder.glob("*.npy")}
    for key, start in want.initial.items():
        tensors |= {f"initial/{key}": start, f"change/{key}": want.final[key] - start}
    tensors |= {"losses": torch.tensor(want.losses), "valid_loss": torch.tensor([want.valid_loss]),
                "outputs": want.outputs}
    save_file({key: tensor.float().contiguous() for key, tensor in tensors.items()}, STORED / f"{name}.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patterns", nargs="+", metavar="PATTERN")
    cases = yaml.safe_load((HERE / "cases.yaml").read_text())
    STORED.mkdir(exist_ok=True)
    for pattern in parser.parse_args().patterns:
        names = fnmatch.filter(cases, pattern)
        if not names:
            parser.error(f"no case matches {pattern}")
        for name in names:
            store(name, cases[name])
            print(f"stored {name}")


if __name__ == "__main__":
    main()
