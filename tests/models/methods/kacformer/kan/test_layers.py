import numpy as np
import pytest
import torch
from scipy.special import expit

from rotorwatch.models.methods.kacformer.kan import autograd
from rotorwatch.models.methods.kacformer.kan.layers import (
    FrozenKanLinear,
    KaConv,
    KanLinear,
    compute_basis_terms,
)
from rotorwatch.models.methods.kacformer.training import use_torch_seed
from tests.support import kan


@pytest.fixture(params=["numba", "torch"])
def backend(request, monkeypatch):
    """Select the implementation. `torch` is the code path used on CUDA."""
    if request.param == "torch":
        monkeypatch.setattr(autograd, "supports_cpu_kernel", lambda x: False)


def randomize_parameters(layer):
    with use_torch_seed(0), torch.no_grad():
        for parameter in layer.parameters():
            parameter.normal_()
    return layer


def get_weight_arrays(layer):
    return [weights.detach().double().numpy() for weights in (layer.base, layer.spline, layer.scale)]


def generate_grid_inputs(*shape):
    """Generate values across the grid and beyond both ends, starting with every knot."""
    x = np.random.default_rng(1).uniform(-3, 3, shape).astype(np.float32)
    x.flat[: min(x.size, 12)] = kan.KNOTS[: x.size]
    return x


def assert_close(actual, expected):
    np.testing.assert_allclose(actual.detach().numpy(), expected, atol=5e-6 * np.abs(expected).max())


def test_closed_form_basis_matches_scipy_b_spline():
    x = np.append(np.linspace(-3, 3, 601), kan.KNOTS)
    actual = compute_basis_terms(torch.from_numpy(x)).numpy()
    np.testing.assert_allclose(actual[:, 1:], kan.evaluate_bspline_bases(x), atol=1e-12)
    np.testing.assert_allclose(actual[np.abs(x) <= 1, 1:].sum(axis=1), 1)


@pytest.mark.parametrize(
    ("row_count", "input_count", "output_count"), [(70, 40, 64), (33, 8, 24), (7, 5, 3), (1, 3, 2)]
)
def test_kan_linear_values_and_gradients_match_equation_6(backend, row_count, input_count, output_count):
    layer = randomize_parameters(KanLinear(input_count, output_count))
    x = torch.from_numpy(generate_grid_inputs(row_count, input_count)).requires_grad_()
    output_gradient = np.random.default_rng(2).normal(size=(row_count, output_count))
    result = layer(x)
    result.backward(torch.from_numpy(output_gradient).float())

    (base, spline, scale), x_float64 = get_weight_arrays(layer), x.detach().double().numpy()
    assert_close(result, kan.apply_kan_linear(x_float64, base, spline, scale))
    scaled_spline_gradient = np.einsum("rij,ro->ijo", kan.evaluate_bspline_bases(x_float64), output_gradient)
    assert_close(layer.base.grad, kan.apply_silu(x_float64).T @ output_gradient)
    assert_close(layer.spline.grad, scaled_spline_gradient * scale[:, None])
    assert_close(layer.scale.grad, (scaled_spline_gradient * spline).sum(axis=1))
    silu_gradient = expit(x_float64) * (1 + x_float64 * expit(-x_float64)) * (output_gradient @ base.T)
    basis_derivatives = kan.evaluate_bspline_bases(x_float64, 1)
    spline_gradient = np.einsum("rij,ijo,io,ro->ri", basis_derivatives, spline, scale, output_gradient)
    assert_close(x.grad, silu_gradient + spline_gradient)


@pytest.mark.parametrize(
    ("channel_count", "length", "kernel", "stride", "padding"),
    [(1, 1024, 64, 16, 1), (3, 207, 64, 16, 24), (16, 31, 2, 2, 1), (4, 9, 3, 1, 1)],
)
def test_kaconv_frame_convolution_matches_patch_convolution(
    backend, channel_count, length, kernel, stride, padding
):
    layer = randomize_parameters(KaConv(channel_count, 6, kernel, stride, padding))
    x = generate_grid_inputs(2, length, channel_count)
    expected = kan.apply_kan_conv(
        x.astype(np.float64), *get_weight_arrays(layer.units), kernel, stride, padding
    )
    assert_close(layer(torch.from_numpy(x)), expected)


def test_kan_linear_strided_input_and_frozen_layer_match_reference():
    layer, x = randomize_parameters(KanLinear(9, 32)), generate_grid_inputs(9, 20)
    expected = kan.apply_kan_linear(x.T.astype(np.float64), *get_weight_arrays(layer))
    assert_close(layer(torch.from_numpy(x).T), expected)
    assert_close(FrozenKanLinear(layer)(torch.from_numpy(x).T), expected)


def test_kan_linear_non_finite_input_does_not_affect_other_rows():
    layer, x = randomize_parameters(KanLinear(32, 32)), generate_grid_inputs(4, 32)
    x[:3, 0] = np.nan, np.inf, -np.inf
    assert_close(
        layer(torch.from_numpy(x))[3],
        kan.apply_kan_linear(x[3].astype(np.float64), *get_weight_arrays(layer)),
    )


def test_kan_linear_wrong_input_width_raises():
    with pytest.raises(ValueError, match="takes 32 inputs, not 16"):
        KanLinear(32, 32)(torch.zeros(4, 16))
