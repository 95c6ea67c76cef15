"""What a job file means, written in PyTorch: the executable half of docs/job-file.md."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Options = dict[str, Any]
ACTIVATIONS = {
    "relu": F.relu, "tanh": torch.tanh, "sigmoid": torch.sigmoid, "identity": lambda x: x,
    "silu": F.silu, "leaky_relu": F.leaky_relu, "gelu": lambda x: F.gelu(x, approximate="tanh"),
    "softmax": lambda x: x.softmax(-1), "log_softmax": lambda x: x.log_softmax(-1),
}
OPTIMIZERS = {"sgd": "SGD", "adam": "Adam", "adamw": "AdamW", "rmsprop": "RMSprop",
              "adagrad": "Adagrad", "adadelta": "Adadelta"}


def named(entry: str | dict[str, Options]) -> tuple[str, Options]:
    return (entry, {}) if isinstance(entry, str) else next(iter(entry.items()))


@dataclass
class Flow:
    """A batch between two layers. `valid` is [batch, steps] while the batch is a sequence."""

    values: Tensor
    valid: Tensor | None = None


class Recurrent(nn.Module):
    def __init__(self, cell: str, inputs: int, options: Options) -> None:
        super().__init__()
        self.cell, self.options, self.carried = cell, options, {}
        self.suffixes = ["", "_reverse"] if options.get("bidirectional") else [""]
        twin = getattr(nn, cell.upper())(inputs, options["units"], options.get("layers", 1),
                                         bidirectional=len(self.suffixes) == 2)
        for name, parameter in twin.named_parameters():
            self.register_parameter(name, parameter)

    def advance(self, key: str, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        act = ACTIVATIONS[self.options.get("activation", "tanh")]
        gate = ACTIVATIONS[self.options.get("gate_activation", "sigmoid")]
        weight, bias = getattr(self, f"weight_hh_{key}"), getattr(self, f"bias_hh_{key}")
        recurrent = F.linear(h, weight, bias)
        if self.cell == "rnn":
            return act(x + recurrent), c
        if self.cell == "lstm":
            i, f, g, o = (x + recurrent).chunk(4, 1)
            c = gate(f) * c + gate(i) * act(g)
            return gate(o) * act(c), c
        (xr, xz, xn), (hr, hz, hn) = x.chunk(3, 1), recurrent.chunk(3, 1)
        reset, update = gate(xr + hr), gate(xz + hz)
        before = self.options.get("reset", "after") == "before"
        new = act(xn + (F.linear(reset * h, weight.chunk(3)[2], bias.chunk(3)[2]) if before else reset * hn))
        keep = update if self.options.get("update", "old") == "old" else 1 - update
        return keep * h + (1 - keep) * new, c

    def sweep(self, key: str, x: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        zeros = x.new_zeros(len(x), self.options["units"])
        h, c = self.carried.get(key, (zeros, zeros))
        projected = F.linear(x, getattr(self, f"weight_ih_{key}"), getattr(self, f"bias_ih_{key}")).unbind(1)
        outputs, steps = [zeros] * len(projected), range(len(projected))
        for t in reversed(steps) if key.endswith("reverse") else steps:
            live = valid[:, t, None]
            next_h, next_c = self.advance(key, projected[t], h, c)
            h, c, outputs[t] = next_h.where(live, h), next_c.where(live, c), next_h.where(live, zeros)
        if self.options.get("stateful"):
            self.carried[key] = (h.detach(), c.detach())
        return torch.stack(outputs, 1), h

    def forward(self, flow: Flow) -> Flow:
        x = flow.values
        for layer in range(self.options.get("layers", 1)):
            outputs, finals = zip(*(self.sweep(f"l{layer}{s}", x, flow.valid) for s in self.suffixes), strict=True)
            x = torch.cat(outputs, 2)
        return Flow(torch.cat(finals, 1)) if self.options.get("output") == "last" else Flow(x, flow.valid)


class Attention(nn.MultiheadAttention):
    def __init__(self, width: int, heads: int, causal: bool = False) -> None:
        super().__init__(width, heads, batch_first=True)
        self.causal = causal

    def forward(self, flow: Flow) -> Flow:
        x, own = flow.values, torch.eye(flow.valid.shape[1], dtype=torch.bool, device=flow.valid.device)
        seen = flow.valid[:, None, None, :] | own  # a padded step sees itself, so that no row is empty
        heads = F.linear(x, self.in_proj_weight, self.in_proj_bias).unflatten(2, (3, self.num_heads, -1))
        mixed = F.scaled_dot_product_attention(*heads.permute(2, 0, 3, 1, 4), seen.tril() if self.causal else seen)
        return Flow(self.out_proj(mixed.transpose(1, 2).flatten(2)), flow.valid)


class Positions(nn.Embedding):
    def forward(self, flow: Flow) -> Flow:
        return Flow(flow.values + self.weight[:flow.values.shape[1]], flow.valid)


class SequenceMean(nn.Module):
    def forward(self, flow: Flow) -> Flow:
        return Flow(flow.values.where(flow.valid[..., None], 0).sum(1) / flow.valid.sum(1, True).clamp(min=1))


class SequencePool(nn.Module):
    def __init__(self, kind: str) -> None:
        super().__init__()
        self.pool = {"sum": lambda x: x.sum(0), "max": lambda x: x.amax(0), "first": lambda x: x[0]}[kind]

    def forward(self, flow: Flow) -> Flow:
        pairs = zip(flow.values, flow.valid, strict=True)
        return Flow(torch.stack([self.pool(x[valid]) if valid.any() else 0 * x[0] for x, valid in pairs]))


class AttentionPool(nn.Linear):
    def forward(self, flow: Flow) -> Flow:
        sets = [x[valid] for x, valid in zip(flow.values, flow.valid, strict=True)]
        return Flow(torch.stack([(F.linear(x, self.weight).softmax(0) * x).sum(0) for x in sets]))


def each_alone(flow: Flow, layer: Any, fewest: int) -> Flow:
    """`layer` takes [1, features, steps], and sees only the valid steps of each sequence that has `fewest`."""
    values = torch.zeros_like(layer(flow.values.mT).mT)
    valid = torch.zeros_like(values[..., 0], dtype=torch.bool)
    for i, length in enumerate(flow.valid.sum(1).tolist()):
        if length >= max(fewest, 1):
            y = layer(flow.values[i, :length].T[None])[0].T
            values[i, :len(y)], valid[i, :len(y)] = y, True
    return Flow(values, valid)


class Conv1d(nn.Conv1d):
    def forward(self, flow: Flow) -> Flow:
        return each_alone(flow, super().forward, self.dilation[0] * (self.kernel_size[0] - 1) + 1 - 2 * self.padding[0])


class GroupNorm(nn.GroupNorm):
    def forward(self, flow: Flow) -> Flow:
        return Flow(super().forward(flow.values)) if flow.valid is None else each_alone(flow, super().forward, 1)


class Patches(nn.Conv2d):
    def forward(self, flow: Flow) -> Flow:
        steps = super().forward(flow.values).flatten(2).mT
        return Flow(steps, torch.ones_like(steps[..., 0], dtype=torch.bool))


class SequenceBatchNorm(nn.BatchNorm1d):
    def forward(self, flow: Flow) -> Flow:
        values = torch.zeros_like(flow.values)
        values[flow.valid] = super().forward(flow.values[flow.valid])
        return Flow(values, flow.valid)


class Residual(nn.Module):
    def __init__(self, sample: Flow, body: list, shortcut: list = ()) -> None:
        super().__init__()
        self.body, self.shortcut = Stack(body, sample), Stack(shortcut, sample)

    def forward(self, flow: Flow) -> Flow:
        return Flow(self.body(flow).values + self.shortcut(flow).values, flow.valid)


class Lambda(nn.Module):
    def __init__(self, function: Any) -> None:
        super().__init__()
        self.forward = function


def make_layer(kind: str, o: Options, sample: Flow) -> nn.Module:
    shape = sample.values.shape
    convolution = {{"channels": "out_channels", "kernel": "kernel_size"}.get(key, key): o[key] for key in o}
    match kind:
        case "dense": return nn.Linear(shape[-1], o["units"], o.get("bias", True))
        case "conv2d": return nn.Conv2d(shape[1], o["channels"], o["kernel"], o.get("stride", 1), o.get("padding", 0),
                                        o.get("dilation", 1), o.get("groups", 1), o.get("bias", True))
        case "conv1d": return Conv1d(shape[-1], **convolution)
        case "conv_transpose2d": return nn.ConvTranspose2d(shape[1], **convolution)
        case "upsample": return nn.Upsample(scale_factor=tuple(map(float, torch.tensor(o.get("factor", 2)).expand(2))),
                                            mode=o.get("mode", "nearest"))
        case "patches": return Patches(shape[1], o["units"], o["size"], o["size"], bias=o.get("bias", True))
        case "group_norm": return GroupNorm(o["groups"], shape[1 if len(shape) == 4 else -1], o.get("eps", 1e-5))
        case "rms_norm": return nn.RMSNorm(shape[-1], o.get("eps", torch.finfo(torch.float32).eps))
        case "gelu" if o.get("exact"): return nn.GELU()
        case "max_pool": return nn.MaxPool2d(o["kernel"], o.get("stride"), o.get("padding", 0))
        case "avg_pool": return nn.AvgPool2d(o["kernel"], o.get("stride"), o.get("padding", 0))
        case "global_avg_pool": return Lambda(lambda x: x.mean((2, 3)))
        case "flatten": return nn.Flatten()
        case "batch_norm" if sample.valid is not None: return SequenceBatchNorm(shape[-1], **o)
        case "batch_norm": return (nn.BatchNorm2d if len(shape) == 4 else nn.BatchNorm1d)(shape[1], **o)
        case "layer_norm": return nn.LayerNorm(shape[-1], **o)
        case "embedding": return nn.Embedding(o["vocab"], o["units"])
        case "rnn" | "lstm" | "gru": return Recurrent(kind, shape[-1], o)
        case "sequence_mean": return SequenceMean()
        case "sequence_sum" | "sequence_max" | "sequence_first": return SequencePool(kind.removeprefix("sequence_"))
        case "attention_pool": return AttentionPool(shape[-1], 1, bias=False)
        case "attention": return Attention(shape[-1], **o)
        case "positions": return Positions(o["steps"], shape[-1])
        case "residual": return Residual(sample, **o)
    return Lambda(ACTIVATIONS[kind])


def through(layer: nn.Module, flow: Flow) -> Flow:
    if isinstance(layer, (Recurrent, SequenceMean, SequencePool, AttentionPool, Conv1d, GroupNorm, Patches,
                          SequenceBatchNorm, Attention, Positions, Residual)):
        return layer(flow)
    return Flow(layer(flow.values), flow.valid)


class Stack(nn.Sequential):
    def __init__(self, entries: list, sample: Flow) -> None:
        super().__init__()
        for entry in entries:
            self.append(make_layer(*named(entry), sample).eval())
            sample = through(self[-1], sample)
        self.forget()

    def forget(self) -> None:
        for layer in self.modules():
            if isinstance(layer, Recurrent):
                layer.carried = {}

    def forward(self, flow: Flow) -> Flow:
        for layer in self:
            flow = through(layer, flow)
        return flow


def as_flow(batch: dict[str, Tensor]) -> Flow:
    x = batch["input"]
    if x.dim() != (3 if x.is_floating_point() else 2):
        return Flow(x)
    lengths = batch.get("length", torch.full((len(x),), x.shape[1], device=x.device))
    valid = torch.arange(x.shape[1], device=x.device) < lengths[:, None]
    return Flow(x.where(valid.view(*valid.shape, *[1] * (x.dim() - 2)), 0), valid)


def predict(model: Stack, batch: dict[str, Tensor]) -> Flow:
    out = model(as_flow(batch))
    return out if out.valid is None else Flow(out.values.where(out.valid[..., None], 0), out.valid)


def loss_parts(job: Options, out: Flow, batch: dict[str, Tensor], unit: float) -> tuple[Tensor, Tensor]:
    """The weighted sum of a batch's loss terms, and what it is divided by."""
    kind, options = named(job["loss"])
    x, target = out.values.to(torch.promote_types(out.values.dtype, torch.float32)), batch["target"]
    if out.valid is not None:
        target = target.where(out.valid.view(*out.valid.shape, *[1] * (target.dim() - 2)), 0)
    if kind == "softmax_cross_entropy":
        soft = target if target.is_floating_point() else F.one_hot(target, x.shape[-1])
        smoothing = options.get("label_smoothing", 0)
        soft = soft.to(x.dtype) * (1 - smoothing) + smoothing / x.shape[-1]
        terms = -(soft * x.log_softmax(-1)).sum(-1, keepdim=True)
    elif kind == "sigmoid_cross_entropy":
        terms = F.binary_cross_entropy_with_logits(x, target.to(x.dtype).view_as(x), reduction="none")
    elif kind == "huber":
        terms = F.huber_loss(x, target.view_as(x), reduction="none", delta=options.get("delta", 1.0))
    else:
        terms = (x - target.view_as(x)) ** 2
    counted = torch.ones_like(terms) if out.valid is None else out.valid[..., None].expand_as(terms).to(x.dtype)
    weights = counted * batch.get("weight", x.new_ones(len(x))).view(-1, *[1] * (terms.dim() - 1))
    divisors = {"count": counted.sum(), "weight": weights.sum(), "mean_weight": counted.sum() * unit}
    return (weights * terms).sum(), divisors[options.get("normalize", "mean_weight")]


def weight_unit(training_set: dict[str, Tensor]) -> float:
    return training_set["weight"].abs().mean().item() if "weight" in training_set else 1


def batches(data: dict[str, Tensor], size: int) -> Iterator[dict[str, Tensor]]:
    for start in range(0, len(data["input"]), size):
        yield {role: values[start:start + size] for role, values in data.items()}


def train(job: Options, model: Stack, data: dict[str, Tensor]) -> list[float]:
    """Trains in file order and returns each step's loss."""
    kind, options = named(job["optimizer"])
    optimizer = getattr(torch.optim, OPTIMIZERS[kind])(model.parameters(), **options)
    settings, losses = job["train"], []
    for _ in range(settings["epochs"]):
        model.train().forget()
        for batch in batches(data, settings["batch"]):
            optimizer.zero_grad()
            total, divisor = loss_parts(job, predict(model, batch), batch, weight_unit(data))
            (total / divisor).backward()
            if "clip_norm" in settings:
                nn.utils.clip_grad_norm_(model.parameters(), settings["clip_norm"])
            optimizer.step()
            losses.append((total / divisor).item())
    return losses


@torch.no_grad()
def evaluate(job: Options, model: Stack, data: dict[str, Tensor], unit: float) -> tuple[float, Tensor]:
    """The loss of the whole set, and the model's output for each example."""
    model.eval().forget()
    parts = [(predict(model, batch), batch) for batch in batches(data, job["train"]["batch"])]
    totals, divisors = zip(*(loss_parts(job, *part, unit) for part in parts), strict=True)
    return (sum(totals) / sum(divisors)).item(), torch.cat([out.values for out, _ in parts])
