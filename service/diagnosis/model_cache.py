"""This replica's loaded models: the active version of each, and the versions that sensors pin."""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NoReturn

from redis.exceptions import RedisError

from rotorwatch.models.artifacts.builtin import BUILTIN_NAME
from rotorwatch.models.inference.pipeline import LoadedModel
from rotorwatch.models.inference.routing import DeviceRouter
from rotorwatch.models.machines.labels import ClassMeaning, infer_class_meaning
from rotorwatch.service.errors import NotFoundError, UnavailableError
from rotorwatch.service.identifiers import parse_model_reference
from rotorwatch.service.observability.metrics import Metrics
from rotorwatch.service.store.models import ModelStore, build_unknown_model_error
from rotorwatch.service.store.versions import ModelRecord

log = logging.getLogger(__name__)

_VersionKey = tuple[str, int, str]  # name, version number, digest


@dataclass(frozen=True)
class ModelSnapshot:
    """Loaded models that are ready to be swapped in. A version that failed to load maps to None."""

    records: Mapping[str, ModelRecord]
    models_by_version: dict[_VersionKey, LoadedModel | None]
    models_by_reference: dict[str, LoadedModel]


class ModelCache:
    """Resolves a reference, `name` or `name@version`, to a loaded model.

    If Redis is flushed, its models remain as orphans until their names are reused or the replica stops.
    """

    def __init__(self, store: ModelStore, metrics: Metrics, router: DeviceRouter) -> None:
        self._store, self._metrics, self._router = store, metrics, router
        self._models_by_version: dict[_VersionKey, LoadedModel | None] = {}
        self._models_by_reference: dict[str, LoadedModel] = {}
        self._orphaned_models: dict[str, LoadedModel] = {}
        self.records: Mapping[str, ModelRecord] = {}

    @property
    def is_ready(self) -> bool:
        return BUILTIN_NAME in self._models_by_reference

    def has_model(self, reference: str | None) -> bool:
        return reference is None or reference in self._models_by_reference

    def get_model(self, reference: str) -> LoadedModel:
        return self._models_by_reference.get(reference) or self._raise_model_not_loaded(reference)

    def get_class_meaning(self, name: str, version: int, label: str) -> ClassMeaning:
        """Look `label` up in that version if it is loaded, else in the active one, else infer its meaning."""
        model = self._models_by_reference.get(f"{name}@{version}") or self._models_by_reference.get(name)
        return (model.predictor.class_meanings.get(label) if model else None) or infer_class_meaning(label)

    def clear_load_failures(self) -> None:
        """Make the next `load_snapshot` retry the versions that failed to load."""
        self._models_by_version = {key: model for key, model in self._models_by_version.items() if model}

    async def load_snapshot(
        self, records: Mapping[str, ModelRecord], sensor_references: Iterable[str]
    ) -> ModelSnapshot:
        """Load and warm up the active and the pinned versions. Requests use them only after `swap_snapshot`."""
        snapshot = ModelSnapshot(records, {}, {})
        active_references = (f"{name}@{record.active}" for name, record in records.items())
        for reference in {*records, *active_references, *sensor_references}:
            name, version_number = parse_model_reference(reference)
            if name not in records:
                raise build_unknown_model_error(name)
            version = records[name].get_version(version_number)
            version_key = (name, version.version, version.digest)
            if version_key not in self._models_by_version:
                self._models_by_version[version_key] = await self._load_version(name, version.version)
            model = snapshot.models_by_version[version_key] = self._models_by_version[version_key]
            # If a version fails to load, keep serving the previous one.
            if model := model or self._models_by_reference.get(reference):
                snapshot.models_by_reference[reference] = model
        return snapshot

    def swap_snapshot(self, snapshot: ModelSnapshot, *, was_flushed: bool) -> None:
        previous_models, models = self._models_by_reference, snapshot.models_by_reference
        orphan_candidates = previous_models if was_flushed else self._orphaned_models
        self._orphaned_models = {
            reference: model
            for reference, model in orphan_candidates.items()
            if model.name not in snapshot.records
        }
        swapped_names = [
            name
            for name in snapshot.records
            if name in previous_models and models.get(name) is not previous_models[name]
        ]
        self._metrics.record_swaps(snapshot.records, swapped_names)
        self._models_by_reference = self._orphaned_models | models
        self._models_by_version, self.records = snapshot.models_by_version, snapshot.records

    async def _load_version(self, name: str, version: int) -> LoadedModel | None:
        try:
            model = await self._store.load_model(name, version, include_windows=False)
            return LoadedModel(name, version, await asyncio.to_thread(self._router.load_predictor, model))
        except (NotFoundError, RedisError):
            raise
        except Exception:
            log.exception(
                "Failed to load version %d of model %s. Other models are unaffected.", version, name
            )
            return None

    def _raise_model_not_loaded(self, reference: str) -> NoReturn:
        name, version = parse_model_reference(reference)
        if not self.is_ready:
            raise UnavailableError("The models are not loaded yet. Retry when /readyz returns 200.")
        if name not in self.records:
            raise build_unknown_model_error(name)
        if version is not None:
            raise NotFoundError(
                f"{reference!r} is not loaded. Activate that version, or pin it in a sensor's models."
            )
        raise UnavailableError(f"Model {name!r} could not be loaded. Activate another version.")
