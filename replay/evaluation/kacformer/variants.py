"""The models of the paper's Table 5, and WDCNN from its Table 6, with their published accuracies."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from torch import nn

from rotorwatch.models.methods.kacformer.kan.layers import KaConv
from rotorwatch.models.methods.kacformer.network import ArchitectureConfig, KacformerNetwork
from rotorwatch.replay.evaluation.kacformer.wdcnn import Wdcnn


@dataclass(frozen=True)
class ModelVariant:
    """`build_network` takes (channels, length, classes). `published_accuracies` maps task to percent."""

    name: str
    build_network: Callable[[int, int, int], nn.Module]
    published_accuracies: Mapping[int, float] = field(default_factory=dict)


def _create_network_factory(architecture: ArchitectureConfig) -> Callable[[int, int, int], nn.Module]:
    return partial(KacformerNetwork, architecture=architecture)


KACFORMER = ModelVariant("KACFormer", KacformerNetwork, {1: 95.73, 2: 91.58})
COMPARISON_VARIANTS = (
    ModelVariant(
        "KACFormer, a head per channel", _create_network_factory(ArchitectureConfig(tokens="positions"))
    ),
    ModelVariant(
        "N-KACFormer", _create_network_factory(ArchitectureConfig(channels_per_group=4)), {1: 93.75, 2: 90.74}
    ),
    ModelVariant(
        "KACFormer without KAConv",
        _create_network_factory(ArchitectureConfig(encoder="plain")),
        {1: 68.09, 2: 82.73},
    ),
    ModelVariant(
        "KACFormer without KAA",
        _create_network_factory(ArchitectureConfig(transformer="plain")),
        {1: 95.25, 2: 89.99},
    ),
    ModelVariant(
        "KACFormer without transformer",
        _create_network_factory(ArchitectureConfig(transformer="none")),
        {1: 64.66, 2: 91.34},
    ),
    ModelVariant("CNN + KAConv", partial(Wdcnn, convolution_type=KaConv), {1: 89.14, 2: 90.50}),
    ModelVariant("WDCNN", Wdcnn, {1: 80.26, 2: 84.49}),
)
