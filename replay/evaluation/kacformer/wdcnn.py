"""WDCNN, the paper's baseline: a deep CNN with a wide first kernel, sized for 1024 samples."""

from torch import Tensor, nn
from torch.nn import functional

from rotorwatch.models.methods.kacformer.kan.layers import KaConv
from rotorwatch.models.methods.kacformer.network import PlainConv

# Filters, kernel, stride and padding. The published last layer has no padding, which needs 2048 samples.
_LAYERS = ((16, 64, 16, 24), (32, 3, 1, 1), (64, 3, 1, 1), (64, 3, 1, 1), (64, 3, 1, 1))
_HIDDEN_SIZE = 100


class Wdcnn(nn.Module):
    """Maps (n, channels, length) to logits (n, classes). With `KaConv` it is the CNN + KAConv ablation."""

    def __init__(
        self,
        channel_count: int,
        length: int,
        class_count: int,
        convolution_type: type[KaConv | PlainConv] = PlainConv,
    ) -> None:
        super().__init__()
        self.convolutions, self.norms = nn.ModuleList(), nn.ModuleList()
        for filter_count, kernel_size, stride, padding in _LAYERS:
            self.convolutions.append(
                convolution_type(channel_count, filter_count, kernel_size, stride, padding)
            )
            self.norms.append(nn.BatchNorm1d(filter_count))
            channel_count, length = filter_count, ((length + 2 * padding - kernel_size) // stride + 1) // 2
        self.classifier = nn.Sequential(
            nn.Flatten(),
            nn.Linear(channel_count * length, _HIDDEN_SIZE),
            nn.BatchNorm1d(_HIDDEN_SIZE),
            nn.ReLU(),
            nn.Linear(_HIDDEN_SIZE, class_count),
        )

    def forward(self, x: Tensor) -> Tensor:
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            x = functional.max_pool1d(functional.relu(norm(convolution(x.mT).mT)), 2)
        logits: Tensor = self.classifier(x)
        return logits
