"""Gives the published GPT-2 weights the names and the layout of job.yaml's model.

    hf download openai-community/gpt2 model.safetensors --local-dir published
    python rename_weights.py published/model.safetensors gpt2.safetensors

Needs numpy and safetensors.
"""

import argparse

import numpy as np
from safetensors.numpy import load_file, save_file

OUTSIDE_BLOCKS = {"wte": "tokens.", "wpe": "positions.", "ln_f": "norm."}
# Which of a block's two residual layers holds the tensor, and where in its body.
WITHIN_BLOCKS = {
    "ln_1": (0, "0."),
    "attn.c_attn": (0, "1.in_proj_"),
    "attn.c_proj": (0, "1.out_proj."),
    "ln_2": (1, "0."),
    "mlp.c_fc": (1, "1."),
    "mlp.c_proj": (1, "3."),
}


def renamed(published: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    tensors = {}
    for name, values in published.items():
        layer, _, kind = name.removeprefix("transformer.").rpartition(".")
        if layer in OUTSIDE_BLOCKS:
            tensors[OUTSIDE_BLOCKS[layer] + kind] = values
        elif layer != "lm_head" and not layer.endswith(".attn"):  # the tied table again, and the causal mask
            _, block, part = layer.split(".", 2)
            half, place = WITHIN_BLOCKS[part]
            # The published matrices are [inputs, outputs].
            tensors[f"blocks.{2 * int(block) + half}.body.{place}{kind}"] = np.ascontiguousarray(values.T)
    return tensors


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("published")
    parser.add_argument("output")
    args = parser.parse_args()
    save_file(renamed(load_file(args.published)), args.output)
