"""Loading, validating and warming up a model."""

import numpy as np

from rotorwatch.models import limits
from rotorwatch.models.artifacts.model import Model
from rotorwatch.models.artifacts.serialization import from_header_and_tensors, read_header_and_tensors
from rotorwatch.models.errors import ModelFileError
from rotorwatch.models.frontends.base import list_windows
from rotorwatch.models.inference.model_batch import predict_signals
from rotorwatch.models.inference.pipeline import InferenceRequest, diagnose_request
from rotorwatch.models.inference.predictor import Predictor
from rotorwatch.models.signals.resampling import downsample_signal
from rotorwatch.models.signals.signal import parse_signal

_WARM_UP_SAMPLE_RATE = 12_000


def load_model(data: bytes) -> Model:
    """Parse a model file. Raise `ModelFileError` if it is corrupt, foreign or cannot run inference."""
    header, tensors = read_header_and_tensors(data)
    try:
        model = from_header_and_tensors(header, tensors)
        _validate_contents(model)
    except ModelFileError:
        raise
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise ModelFileError(f"The model file is inconsistent: {error}. Export it again.") from error
    return model


def warm_up_predictor(predictor: Predictor, model: Model) -> None:
    """Run every CPU stage that a request for this model can reach, so that none compiles or imports later."""
    example = model.exemplars[0].signal
    predict_signals(predictor, [example])
    noise = np.random.default_rng(0).standard_normal((1, _WARM_UP_SAMPLE_RATE), np.float32)
    signal = parse_signal(noise, _WARM_UP_SAMPLE_RATE, rpm=1500, bearing="6205", unit="g")
    diagnose_request(InferenceRequest(signal, [], include_evidence=predictor.uses_order_features))
    if not predictor.uses_order_features:
        downsample_signal(noise, 2, 1)


def _validate_contents(model: Model) -> None:
    classes = set(model.classes)
    if not 0 < len(classes) == len(model.classes) == len(model.recording_counts) <= limits.MAX_CLASSES:
        raise ValueError(f"it must have 1 to {limits.MAX_CLASSES} distinct classes")
    if unknown_labels := sorted(model.class_overrides.keys() - classes):
        raise ValueError(f"class_overrides names {unknown_labels[0][:80]!r}, which is not one of its classes")
    if not 0 < len(model.exemplars) <= model.spec.budget:
        raise ValueError(f"it has {len(model.exemplars)} exemplars for a budget of {model.spec.budget}")
    if not all(np.isfinite(tensor).all() for tensor in model.list_state_tensors()):
        raise ValueError("its weights are not all finite")
    predictor = Predictor(model)
    for window in (*model.exemplars, *model.validation):
        signal = predictor.frontend.preprocess_signal(window.signal)
        if window.label not in classes or len(list_windows(predictor.frontend, signal)) != 1:
            raise ValueError("a stored window has an unknown label or the wrong length")
    (diagnosis,) = predict_signals(predictor, [model.exemplars[0].signal])
    if not np.isfinite(diagnosis.probabilities).all() or len(diagnosis.probabilities) != len(classes):
        raise ValueError("its weights do not give one probability per class")
