import pytest
import torch

from rotorwatch.models.methods.adam import Adam


@pytest.mark.parametrize(("decoupled", "oracle"), [(False, torch.optim.Adam), (True, torch.optim.AdamW)])
def test_adam_transposed_gradient_matches_torch_optimizer(decoupled, oracle):
    initial_weights, target = torch.randn(2, 3, 5, generator=torch.Generator().manual_seed(0))
    actual_weights = initial_weights.clone().requires_grad_()
    expected_weights = initial_weights.clone().requires_grad_()
    adam = Adam([actual_weights], 0.1, 0.3, decoupled)
    reference = oracle([expected_weights], 0.1, weight_decay=0.3)

    def compute_loss(weights):
        return (weights.T.contiguous() - target.T.contiguous()).square().sum()

    for _ in range(5):
        adam.apply_gradient_step(compute_loss(actual_weights))
        reference.zero_grad()
        compute_loss(expected_weights).backward()
        reference.step()
    torch.testing.assert_close(actual_weights, expected_weights)
