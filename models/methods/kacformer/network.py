"""KACFormer in torch (section 2.4 and Table 4), with the ablations of Table 5 as options."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from rotorwatch.models.methods.kacformer import shapes
from rotorwatch.models.methods.kacformer.kan.layers import KaConv, KanLinear
from rotorwatch.models.methods.kacformer.shapes import (
    DROPOUT,
    EMBEDDING_SIZE,
    FEATURE_COUNT,
    FILTERS_1,
    FILTERS_2,
    HIDDEN_SIZE,
)


@dataclass(frozen=True)
class ArchitectureConfig:
    """The defaults are the served architecture.

    `tokens` selects an interpretation of equation 17: with `channels`, the channels attend to each other
    through shared units; with `positions`, each channel is a separate head whose positions attend to each
    other. `channels_per_group` is the number of channels per token or head, which N-KACFormer increases.
    """

    encoder: Literal["kan", "plain"] = "kan"
    transformer: Literal["kan", "plain", "none"] = "kan"
    tokens: Literal["channels", "positions"] = "channels"
    channels_per_group: int = 1


PUBLISHED_ARCHITECTURE = ArchitectureConfig()


class PlainConv(nn.Conv1d):
    """A standard convolution with the (n, length, channels) layout of `KaConv`."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.transpose(-2, -1)).transpose(-2, -1)


class Encoder(nn.Module):
    """Two KAConv blocks, equation 18: (n, channels, length) to (n, 32, 8)."""

    pooling: Tensor

    def __init__(self, channel_count: int, length: int, architecture: ArchitectureConfig) -> None:
        super().__init__()
        convolution_type = KaConv if architecture.encoder == "kan" else PlainConv
        self.first = convolution_type(
            channel_count, FILTERS_1, shapes.KERNEL_1, shapes.STRIDE_1, shapes.PADDING
        )
        self.second = convolution_type(FILTERS_1, FILTERS_2, shapes.KERNEL_2, shapes.KERNEL_2, shapes.PADDING)
        self.register_buffer(
            "pooling", torch.from_numpy(shapes.build_pooling_matrix(length)), persistent=False
        )

    def forward(self, x: Tensor) -> Tensor:
        x = functional.silu(self.first(x.transpose(-2, -1)))
        x = functional.max_pool2d(x[:, None].permute(0, 3, 1, 2), (1, 2)).flatten(2).transpose(-2, -1)
        return functional.silu(self.second(x)).transpose(-2, -1) @ self.pooling


def compute_attention(projected: Tensor) -> Tensor:
    """Compute KAA (equation 16): concatenated Q, K and V (..., tokens, 3 x width) to (..., tokens, width)."""
    queries, keys, values = projected.chunk(3, dim=-1)
    return torch.softmax(queries * keys.shape[-1] ** -0.5 @ keys.transpose(-2, -1), dim=-1) @ values


class CrossChannelAttention(nn.Module):
    """CMKAA, equations 10 to 17, with channels as tokens: (n, 32, 8) to (n, 32, 8)."""

    def __init__(self, layer_type: type[KanLinear | nn.Linear], channels_per_group: int) -> None:
        super().__init__()
        self.width = channels_per_group * EMBEDDING_SIZE
        self.projection = layer_type(self.width, 3 * self.width)

    def forward(self, x: Tensor) -> Tensor:
        return compute_attention(self.projection(x.reshape(x.shape[0], -1, self.width))).reshape(x.shape)


class PerChannelAttention(nn.Module):
    """CMKAA, equations 10 to 17, with a head per channel and positions as tokens. Preserves shape."""

    def __init__(self, layer_type: type[KanLinear | nn.Linear], channels_per_group: int) -> None:
        super().__init__()
        self.heads = nn.ModuleList(
            layer_type(channels_per_group, 3 * channels_per_group)
            for _ in range(FILTERS_2 // channels_per_group)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = x.chunk(len(self.heads), dim=1)
        projected = torch.stack(
            [head(part.transpose(-2, -1)) for head, part in zip(self.heads, parts, strict=True)], dim=1
        )
        return compute_attention(projected).transpose(-2, -1).reshape(x.shape)


class Transformer(nn.Module):
    """One layer, equations 19 to 21: (n, 32, 8) to (n, 256)."""

    def __init__(self, architecture: ArchitectureConfig) -> None:
        super().__init__()
        layer_type = KanLinear if architecture.transformer == "kan" else nn.Linear
        self.attention = (
            CrossChannelAttention if architecture.tokens == "channels" else PerChannelAttention
        )(layer_type, architecture.channels_per_group)
        self.attention_norm = nn.LayerNorm(EMBEDDING_SIZE, shapes.NORM_EPSILON)
        self.feed_forward = layer_type(FEATURE_COUNT, FEATURE_COUNT)
        self.output_norm = nn.LayerNorm(FEATURE_COUNT, shapes.NORM_EPSILON)
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, x: Tensor) -> Tensor:
        residual = self.attention_norm(self.dropout(self.attention(x)) + x).flatten(1)
        kaff = functional.silu(self.feed_forward(residual))
        output: Tensor = self.dropout(self.output_norm(kaff + residual))
        return output


class KacformerNetwork(nn.Module):
    """Maps inputs (n, channels, length) to logits (n, classes)."""

    def __init__(
        self,
        channel_count: int,
        length: int,
        class_count: int,
        architecture: ArchitectureConfig = PUBLISHED_ARCHITECTURE,
    ) -> None:
        super().__init__()
        self.encoder = Encoder(channel_count, length, architecture)
        self.transformer = nn.Flatten() if architecture.transformer == "none" else Transformer(architecture)
        self.hidden = nn.Linear(FEATURE_COUNT, HIDDEN_SIZE)
        self.output = nn.Linear(HIDDEN_SIZE, class_count)

    def compute_embeddings(self, x: Tensor) -> Tensor:
        """Return the input of the output layer, (n, 100)."""
        return functional.relu(self.hidden(self.transformer(self.encoder(x))))

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.output(self.compute_embeddings(x))
        return logits
