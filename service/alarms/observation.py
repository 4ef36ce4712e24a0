"""The measurements and predictions of one capture, which are the input of the alarm rules."""

from collections.abc import Mapping

from msgspec import Struct

from rotorwatch.models.condition.iso_zones import Zone
from rotorwatch.models.condition.quality import SignalQuality
from rotorwatch.models.inference.pipeline import InferenceResult
from rotorwatch.models.machines.labels import ClassMeaning


class ModelPrediction(Struct, frozen=True, gc=False):
    """One model's diagnosis. `label` is None if the signal quality permits none.

    `class_meanings` has an entry for each class of the model.
    """

    model: str
    version: int
    class_meanings: Mapping[str, ClassMeaning]
    uses_order_features: bool
    label: str | None = None
    confidence: float | None = None
    probabilities: Mapping[str, float] = {}
    is_novel: bool = False


class Observation(Struct, frozen=True, gc=False):
    """`velocity_rms` is in mm/s, and `zone` is its ISO 20816-3 zone."""

    timestamp: float
    quality: SignalQuality
    unit: str | None
    rpm: float | None
    velocity_rms: float | None
    zone: Zone | None
    predictions: tuple[ModelPrediction, ...]


def build_observation(timestamp: float, result: InferenceResult) -> Observation:
    predictions = []
    for model in result.request.models:
        predictor = model.predictor
        model_fields = model.name, model.version, predictor.class_meanings, predictor.uses_order_features
        if (diagnosis := result.diagnoses[model.name]) is None:
            predictions.append(ModelPrediction(*model_fields))
            continue
        probabilities = dict(zip(predictor.classes, diagnosis.probabilities, strict=True))
        predictions.append(
            ModelPrediction(
                *model_fields, diagnosis.label, diagnosis.confidence, probabilities, diagnosis.is_novel
            )
        )
    signal = result.request.signal
    return Observation(
        timestamp,
        result.quality,
        signal.unit,
        signal.rpm,
        result.velocity_rms,
        result.iso_zone,
        tuple(predictions),
    )
