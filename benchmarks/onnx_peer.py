"""KACFormer with the closed-form spline, exported to ONNX Runtime on one thread.

pip install onnx onnxruntime
"""

import copy
import io
import warnings

import onnxruntime  # type: ignore[import-untyped]
import torch
from torch import Tensor, nn
from torch.nn import functional

from rotorwatch.models.compute.array_types import Float32Array
from rotorwatch.models.methods.base import Classifier
from rotorwatch.models.methods.kacformer.kan.grid import BASIS_COUNT, FIRST_CENTER, KNOT_SPACING
from rotorwatch.models.methods.kacformer.kan.layers import KanLinear, replace_kan_layers
from rotorwatch.models.methods.kacformer.network import KacformerNetwork


class _ClosedFormKanLinear(nn.Module):
    """Unrolls the bases, because ONNX Runtime is a third slower when they are broadcast along the last axis."""

    def __init__(self, source_layer: KanLinear) -> None:
        super().__init__()
        weights = source_layer.compute_term_weights().detach().transpose(0, 1).clone()
        weights[1:] /= 6
        self.weights = nn.Parameter(weights.flatten(0, 1))

    def forward(self, x: Tensor) -> Tensor:
        position, terms = (x - FIRST_CENTER) / KNOT_SPACING, [functional.silu(x)]
        for center in range(BASIS_COUNT):
            outer = (2 - (position - center).abs()).relu()
            inner = (outer - 1).relu()
            terms.append(outer**3 - 4 * inner**3)
        return torch.cat(terms, dim=-1) @ self.weights


def build_onnx_classifier(network: KacformerNetwork, example_inputs: Float32Array) -> Classifier:
    """Export for the fixed shape of `example_inputs`, which lets the runtime preallocate its memory."""
    closed_form_network = copy.deepcopy(network)
    replace_kan_layers(closed_form_network, _ClosedFormKanLinear)
    onnx_buffer = io.BytesIO()
    # The tracing exporter is deprecated, but does not require onnxscript.
    with warnings.catch_warnings(action="ignore"):
        network_with_softmax = nn.Sequential(closed_form_network, nn.Softmax(dim=1)).eval()
        torch.onnx.export(
            network_with_softmax,
            (torch.from_numpy(example_inputs),),
            onnx_buffer,
            input_names=["x"],
            dynamo=False,
        )  # type: ignore[arg-type]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        onnx_buffer.getvalue(), options, providers=["CPUExecutionProvider"]
    )
    return lambda inputs: session.run(None, {"x": inputs})[0]
