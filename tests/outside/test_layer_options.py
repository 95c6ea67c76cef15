"""Options of layers as a job file gives them: on several ranks, on resuming, and when they do not fit."""

import numpy as np
import pytest
import yaml

from conftest import assert_same_model, weights_of


def test_stochastic_depth_is_alike_on_any_ranks_and_off_in_prediction(folder, random):
    x = random.normal(size=(70, 3)).astype("f4")
    data = {"train": folder.save(input=x, target=random.normal(size=(70, 3)))}

    def train(rate, **options):
        block = {"residual": {"body": [{"dense": {"units": 3}}, "gelu"], "dropout": rate}}
        return folder.train(data, [block, block], "mse", **options)

    run = train(0.5)
    assert_same_model(train(0.5, ranks=3, micro_batch=4), run, 1e-5)
    plain = train(0)
    assert np.abs(weights_of(plain) - weights_of(run)).max() > 1e-3
    for change in ("model.0.residual.dropout=0.1", "model.0.residual.body.1.gelu.exact=true"):
        folder.refuses(["train", "job.yaml", "--out", plain, "--set", change], "a different job", change.split("=")[0])
    outputs = [folder.predict(train(rate, lr=0), "--input", "input.npy") for rate in (0, 0.5)]
    np.testing.assert_array_equal(*outputs)


@pytest.mark.parametrize(
    ("shape", "layer", "reason"),
    [
        ((3, 6, 8), "patches: {size: 4, units: 2}", "choose a size that divides it"),
        ((3, 6, 8), "group_norm: {groups: 2}", "must divide the 3 channels"),
        ((3, 6, 8), "conv1d: {channels: 2, kernel: 1}", "needs sequences"),
        ((3, 6, 8), "conv_transpose2d: {channels: 2, kernel: 2, output_padding: 1}", "below the stride"),
        ((3, 6, 8), "conv_transpose2d: {channels: 2, kernel: 1, padding: 3}", "leaves no pixels"),
        ((5, 3), "conv1d: {channels: 2, kernel: 6}", "does not fit 5 steps"),
        ((5, 3), "conv2d: {channels: 2, kernel: 1}", "needs images"),
        ((5, 3), "upsample", "needs images"),
        ((3,), "group_norm: {groups: 3}", "use fewer groups"),
    ],
)
def test_a_layer_that_does_not_fit_is_refused(folder, random, shape, layer, reason):
    data = {"train": folder.save(input=random.normal(size=(4, *shape)), target=np.zeros(4))}
    folder.write_job(data, [yaml.safe_load(layer)], "mse")
    folder.refuses(["check", "job.yaml"], f"layer 0 ({layer.split(':')[0]})", reason)
