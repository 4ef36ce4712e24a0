"""API representations of models."""

from rotorwatch.models.artifacts.model import Model
from rotorwatch.service.store.versions import ModelRecord
from rotorwatch.streams.contract.models import ExemplarView, ModelView
from rotorwatch.streams.responses.charts import build_min_max_waveform

_EXEMPLAR_COLUMN_COUNT = 64


def build_model_view(record: ModelRecord) -> ModelView:
    active_version = record.get_version(None)
    spec = active_version.spec
    return ModelView(
        name=record.name,
        method=spec.method,
        version=active_version.version,
        versions=[version.version for version in record.versions],
        classes=active_version.classes,
        exemplars=active_version.exemplars,
        budget=spec.budget,
        validation=active_version.validation,
        exemplar_bytes=active_version.exemplar_bytes,
        validation_bytes=active_version.validation_bytes,
        state_bytes=active_version.state_bytes,
        sample_rate=spec.sample_rate,
        window=spec.window,
        channels=spec.channels,
        unit=spec.unit,
        relative=spec.relative,
        options=spec.options,
        source=record.source,
        history=record.versions,
    )


def build_exemplar_views(model: Model) -> list[ExemplarView]:
    labeled_signals = ((exemplar.label, exemplar.signal) for exemplar in model.exemplars)
    return [
        ExemplarView(
            label, signal.sample_rate, signal.rpm, build_min_max_waveform(signal, _EXEMPLAR_COLUMN_COUNT)
        )
        for label, signal in labeled_signals
    ]
