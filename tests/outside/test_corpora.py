"""The commands around a model of a text or of token files."""

import numpy as np
import pytest

SOFTMAX = "softmax_cross_entropy"
TEXTS = {"train": "ten green bottles\n" * 9, "test": "nine green bottles\n" * 3}
EMBEDDING = {"embedding": {"vocab": 256, "units": 8}}
CAUSAL = {"attention": {"heads": 2, "causal": True}}


def write_corpus(folder, key):
    for name, text in TEXTS.items():
        np.frombuffer(text.encode(), np.uint8).astype("u1" if key == "text" else "<u4").tofile(folder / name)
    options = {} if key == "text" else {"dtype": "uint32"}
    return {name: {key: name, "steps": 6, **options} for name in TEXTS}


@pytest.mark.parametrize(("key", "layer"), [("text", {"gru": {"units": 8, "stateful": True}}), ("token_file", CAUSAL)])
def test_eval_reads_another_file_as_the_training_corpus(folder, key, layer):
    run = folder.train(write_corpus(folder, key), [EMBEDDING, layer, "dense"], SOFTMAX, batch=2)
    assert not folder.said
    want = folder.evaluate(run)["perplexity"]
    (folder / "test").rename(folder / "other")
    assert folder.evaluate(run, "--input", "other", ranks=2)["perplexity"] == pytest.approx(want, rel=1e-5)
    assert folder.evaluate(run, "--input", "train")["perplexity"] != pytest.approx(want, rel=1e-3)
    folder.refuses(["predict", run, "--input", "other", "--output", "out.npy"], "array of tokens")
    folder.refuses(["eval", run, "--input", "other", "train"], "in quotes")
    if key == "token_file":
        folder.refuses(["generate", run], "tokenizer")


@pytest.mark.parametrize(("layer", "advice"), [
    ({"residual": {"body": [{"attention": {"heads": 2}}]}}, "body.0.attention.causal is false"),
    ({"lstm": {"units": 4, "bidirectional": True}}, "lstm.bidirectional is true"),
])
def test_a_model_that_sees_its_targets_is_warned_of(folder, layer, advice):
    folder.write_job(write_corpus(folder, "text"), [EMBEDDING, layer, "dense"], SOFTMAX)
    folder.run("check", "job.yaml")
    assert advice in folder.said
