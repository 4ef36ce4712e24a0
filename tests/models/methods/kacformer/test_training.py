import numpy as np
import pytest
import torch

from rotorwatch.models.methods.base import Examples
from rotorwatch.models.methods.kacformer.kan import autograd
from rotorwatch.models.methods.kacformer.network import KacformerNetwork
from rotorwatch.models.methods.kacformer.training import (
    OptimizerSchedule,
    compute_logits,
    train_network,
    use_torch_seed,
)

EMPTY_EXAMPLES = Examples(np.empty((0, 0), np.float32), np.empty(0, np.int64))


def generate_amplitude_examples(example_count, seed):
    labels = np.arange(example_count) % 2
    noise = np.random.default_rng(seed).normal(size=(example_count, 1, 128))
    return Examples((noise * (0.2 + 0.6 * labels[:, None, None])).astype(np.float32), labels)


def train_small_network(validation, epochs=4, seed=0, **options):
    with use_torch_seed(0):
        network = KacformerNetwork(1, 128, 2)
    schedule = OptimizerSchedule(epochs, batch_size=16, seed=seed)
    return network, train_network(
        network, generate_amplitude_examples(64, 0), validation, schedule, **options
    )


def test_training_reaches_high_recall_and_reports_progress():
    progress_values = []
    _, result = train_small_network(generate_amplitude_examples(40, 1), on_progress=progress_values.append)
    assert result.best_epoch.recall > 0.9
    assert progress_values == [step / 16 for step in range(1, 17)]


def test_training_restores_best_validation_epoch():
    examples = generate_amplitude_examples(40, 1)
    mislabeled_examples = Examples(examples.inputs, 1 - examples.labels)
    network, result = train_small_network(mislabeled_examples)
    assert result.best_epoch.number < 4
    assert result.best_epoch.recall == max(epoch.recall for epoch in result.history)
    scores = torch.from_numpy(compute_logits(network, mislabeled_examples.inputs))
    loss = torch.nn.functional.cross_entropy(scores, torch.from_numpy(mislabeled_examples.labels))
    assert loss.item() == pytest.approx(result.best_epoch.loss, rel=1e-5)


def test_training_without_validation_uses_last_epoch():
    _, result = train_small_network(EMPTY_EXAMPLES, epochs=2)
    assert (result.best_epoch.number, result.best_epoch.recall) == (2, None)


def test_training_is_deterministic_per_seed_and_preserves_global_rng():
    rng_state = torch.get_rng_state()
    weights, same_seed_weights, other_seed_weights = (
        train_small_network(EMPTY_EXAMPLES, 1, seed)[1].weights["hidden.weight"] for seed in (0, 0, 1)
    )
    assert np.array_equal(weights, same_seed_weights)
    assert not np.array_equal(weights, other_seed_weights)
    assert torch.equal(rng_state, torch.get_rng_state())


def test_training_cpu_kernels_match_torch_losses(monkeypatch):
    kernel_history = train_small_network(EMPTY_EXAMPLES, epochs=2)[1].history
    monkeypatch.setattr(autograd, "supports_cpu_kernel", lambda x: False)
    torch_history = train_small_network(EMPTY_EXAMPLES, epochs=2)[1].history
    assert [e.training_loss for e in kernel_history] == pytest.approx(
        [e.training_loss for e in torch_history], rel=1e-3
    )
