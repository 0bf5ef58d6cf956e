"""Networks with seeded random weights, for machines that cannot fetch the trained ones.

The encoder has the sizes of all-MiniLM-L6-v2, and the decoder those of SmolLM2-135M. They compute
their shapes as they go, so that an export has the arithmetic on shapes that real exports have.
"""

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from traffic_models import FEATURES

LOWEST = -1e4  # Added to the scores of masked keys. It is finite in fp16 too.


def split_heads(x: Tensor, width: int) -> Tensor:
    return x.view(x.size(0), x.size(1), -1, width).transpose(1, 2)


def attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    y = functional.scaled_dot_product_attention(queries, keys, values, mask)
    return y.transpose(1, 2).reshape(y.size(0), y.size(2), -1)


class EncoderLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.mix = (nn.Linear(384, 384) for _ in range(4))
        self.mlp = nn.Sequential(nn.Linear(384, 1536), nn.GELU(), nn.Linear(1536, 384))
        self.first_norm, self.second_norm = nn.LayerNorm(384), nn.LayerNorm(384)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        q, k, v = (split_heads(layer(x), 32) for layer in (self.query, self.key, self.value))
        x = self.first_norm(x + self.mix(attend(q, k, v, mask)))
        return self.second_norm(x + self.mlp(x))


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places, self.kinds = (nn.Embedding(n, 384) for n in (30522, 512, 2))
        self.norm = nn.LayerNorm(384)
        self.layers = nn.ModuleList(EncoderLayer() for _ in range(6))

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor) -> Tensor:
        places = torch.arange(input_ids.size(1), device=input_ids.device)
        x = self.norm(self.words(input_ids) + self.kinds(token_type_ids) + self.places(places))
        mask = (1 - attention_mask[:, None, None, :].to(x.dtype)) * LOWEST
        for layer in self.layers:
            x = layer(x, mask)
        return x


class RmsNorm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(576))

    def forward(self, x: Tensor) -> Tensor:
        return self.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5))


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    half = x.size(-1) // 2
    return x * cos + torch.cat((-x[..., half:], x[..., :half]), -1) * sin


def share_heads(x: Tensor) -> Tensor:
    batch, heads, length, width = x.shape
    return x[:, :, None].expand(batch, heads, 3, length, width).reshape(batch, -1, length, width)


class DecoderLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.mix, self.gate, self.up = (
            nn.Linear(576, width, bias=False) for width in (576, 192, 192, 576, 1536, 1536)
        )
        self.down = nn.Linear(1536, 576, bias=False)
        self.first_norm, self.second_norm = RmsNorm(), RmsNorm()

    def forward(
        self, x: Tensor, mask: Tensor, cos: Tensor, sin: Tensor, keys: Tensor, values: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        normed = self.first_norm(x)
        q, k, v = (split_heads(layer(normed), 64) for layer in (self.query, self.key, self.value))
        keys, values = torch.cat((keys, rotate(k, cos, sin)), 2), torch.cat((values, v), 2)
        x = x + self.mix(attend(rotate(q, cos, sin), share_heads(keys), share_heads(values), mask))
        normed = self.second_norm(x)
        return x + self.down(functional.silu(self.gate(normed)) * self.up(normed)), keys, values


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(49152, 576)
        self.layers = nn.ModuleList(DecoderLayer() for _ in range(30))
        self.norm = RmsNorm()
        self.head = nn.Linear(576, 49152, bias=False)
        self.frequencies = 1e5 ** -torch.arange(0, 1, 1 / 32).repeat(2)

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, position_ids: Tensor, *past: Tensor
    ) -> list[Tensor]:
        places = position_ids[:, None, :, None]
        angles = places * self.frequencies
        is_seen = torch.arange(attention_mask.size(1)) <= places
        mask = (1 - (is_seen * attention_mask[:, None, None, :]).float()) * LOWEST
        x, cos, sin, present = self.words(input_ids), angles.cos(), angles.sin(), []
        for layer, keys, values in zip(self.layers, past[::2], past[1::2], strict=True):
            x, *cache = layer(x, mask, cos, sin, keys, values)
            present += cache
        return [self.head(self.norm(x)), *present]


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.LSTM(FEATURES, 256, num_layers=2, bidirectional=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)[0]


@torch.no_grad()
def build(name: str) -> nn.Module:
    torch.manual_seed(0)
    network = {"encoder": Encoder, "decoder": Decoder, "lstm": Lstm}[name]()
    # The exporter would merge the norms' weights if they were all equal.
    for weight in network.parameters():
        if weight.dim() == 1:
            weight += 0.05 * torch.randn_like(weight)
    return network.eval()


def export(name: str, path: Path) -> None:
    """Each input is given with an example and its open axis."""
    ids = torch.ones(1, 3, dtype=torch.int64)
    outputs = ["y"]
    if name == "lstm":
        inputs = {"x": (torch.zeros(3, 1, FEATURES), 0)}
    elif name == "encoder":
        inputs = dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], (ids, 1))
    else:
        caches = [f"{layer}.{kind}" for layer in range(30) for kind in ("key", "value")]
        inputs = {"input_ids": (ids, 1), "attention_mask": (ids.repeat(1, 2), 1)}
        inputs["position_ids"] = (ids, 1)
        inputs |= {f"past_key_values.{cache}": (torch.zeros(1, 3, 3, 64), 2) for cache in caches}
        outputs += [f"present.{cache}" for cache in caches]
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            build(name),
            tuple(example.clone() for example, _ in inputs.values()),
            path,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={port: {axis: f"{port}_size"} for port, (_, axis) in inputs.items()},
            opset_version=17,
            dynamo=False,
        )
