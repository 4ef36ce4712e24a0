from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from rotorwatch.models.methods.base import Examples
from rotorwatch.models.methods.kacformer import adaptation
from rotorwatch.models.methods.kacformer.network import KacformerNetwork
from rotorwatch.models.methods.kacformer.training import OptimizerSchedule, compute_classification_loss
from tests.support.capture_check import assert_capturable


def build_classification_objective(network, training_data, schedule, temperature):
    batch = training_data.new_examples.inputs, training_data.new_examples.labels
    return iter([batch]), partial(compute_classification_loss, network)


@pytest.mark.parametrize(
    "build_objective",
    [
        build_classification_objective,
        adaptation.build_shift_objective,
        adaptation.build_distillation_objective,
    ],
)
def test_training_loss_and_gradients_are_capturable_on_meta_device(build_objective):
    network, inputs = KacformerNetwork(1, 1024, 3).to("meta"), np.ones((8, 1, 1024), np.float32)
    training_data = SimpleNamespace(
        replay_examples=Examples(inputs, np.arange(8) % 2),
        new_examples=Examples(inputs, np.full(8, 2)),
        class_count=3,
    )
    batches, compute_loss = build_objective(network, training_data, OptimizerSchedule(batch_size=8), 1.0)
    assert_capturable(
        lambda *batch: torch.autograd.grad(compute_loss(*batch), list(network.parameters())),
        *map(torch.from_numpy, next(batches)),
    )
