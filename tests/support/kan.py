"""KACFormer from the paper's equations in float64, on scipy's B-splines and overlapping patches."""

import numpy as np
import torch
from scipy.interpolate import BSpline
from scipy.special import expit, softmax

from rotorwatch.models.methods.kacformer.network import KacformerNetwork
from rotorwatch.models.methods.kacformer.training import use_torch_seed

KNOTS = np.linspace(-2.2, 2.2, 12)


def apply_silu(x):
    return x * expit(x)


def evaluate_bspline_bases(x, derivative=0):
    """Map (...) to basis values (..., 8)."""
    elements = [BSpline.basis_element(KNOTS[j : j + 5], extrapolate=False) for j in range(8)]
    return np.nan_to_num(np.stack([element(x, nu=derivative) for element in elements], axis=-1))


def apply_kan_linear(x, base, spline, scale):
    return apply_silu(x) @ base + np.tensordot(evaluate_bspline_bases(x), spline * scale[:, None], axes=2)


def apply_kan_conv(x, base, spline, scale, kernel, stride, padding):
    """Map (n, length, channels) to (n, positions, filters), one patch at a time."""
    weights = [np.concatenate(np.split(w, kernel // stride, axis=-1)) for w in (base, spline, scale)]
    x = np.pad(x, [(0, 0), (padding, padding), (0, 0)])
    offsets = range(0, x.shape[1] - kernel + 1, stride)
    return apply_kan_linear(
        np.stack([x[:, offset : offset + kernel].reshape(len(x), -1) for offset in offsets], axis=1), *weights
    )


def compute_probabilities(weights, inputs):
    """Run the forward pass on inputs of 1024 samples, with the shapes of Table 4."""
    float64_weights = {name: weight.astype(np.float64) for name, weight in weights.items()}

    def get_layer_weights(layer):
        return [float64_weights[f"{layer}.{part}"] for part in ("base", "spline", "scale")]

    def apply_layer_norm(x, layer):
        x = (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5)
        return (
            x * float64_weights[f"transformer.{layer}.weight"] + float64_weights[f"transformer.{layer}.bias"]
        )

    x = apply_silu(
        apply_kan_conv(inputs.astype(np.float64).mT, *get_layer_weights("encoder.first.units"), 64, 16, 1)
    )
    assert x.shape[1:] == (61, 16)
    x = x[:, :60].reshape(-1, 30, 2, 16).max(axis=2)
    x = apply_silu(apply_kan_conv(x, *get_layer_weights("encoder.second.units"), 2, 2, 1))
    x = x.reshape(-1, 8, 2, 32).mean(axis=2).mT
    q, k, v = np.split(
        apply_kan_linear(x, *get_layer_weights("transformer.attention.projection")), 3, axis=-1
    )
    residual = apply_layer_norm(softmax(q @ k.mT / np.sqrt(8), axis=-1) @ v + x, "attention_norm").reshape(
        -1, 256
    )
    x = apply_layer_norm(
        apply_silu(apply_kan_linear(residual, *get_layer_weights("transformer.feed_forward"))) + residual,
        "output_norm",
    )
    x = np.maximum(x @ float64_weights["hidden.weight"].T + float64_weights["hidden.bias"], 0)
    return softmax(x @ float64_weights["output.weight"].T + float64_weights["output.bias"], axis=-1)


def create_randomized_network(channel_count=1, length=1024, class_count=3):
    """Perturb every weight, because at initialization the splines are nearly zero and the norms are unscaled."""
    with use_torch_seed(0), torch.no_grad():
        network = KacformerNetwork(channel_count, length, class_count)
        for name, parameter in network.named_parameters():
            parameter += torch.randn_like(parameter) * (0.5 if "spline" in name else 0.05)
    return network.eval()
