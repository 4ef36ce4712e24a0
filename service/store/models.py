"""Models in Redis: numbered versions, their shared tensors, and the pointer to the active version."""

import asyncio
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from rotorwatch.models.artifacts.builtin import BUILTIN_NAME, read_builtin_model
from rotorwatch.models.artifacts.model import Model
from rotorwatch.models.artifacts.serialization import select_inference_tensor_names
from rotorwatch.models.inference import loading
from rotorwatch.service.errors import ConflictError, NotFoundError
from rotorwatch.service.identifiers import get_model_name
from rotorwatch.service.settings import Settings
from rotorwatch.service.store import keys
from rotorwatch.service.store.connection import RedisClient, update_revision
from rotorwatch.service.store.jobs import find_dependent_jobs
from rotorwatch.service.store.sensor_configs import find_dependent_sensors
from rotorwatch.service.store.transactions import run_transaction
from rotorwatch.service.store.versions import Manifest, ModelRecord, PendingVersion, serialize_version
from rotorwatch.streams.redis.transaction import Transaction


def build_unknown_model_error(name: str) -> NotFoundError:
    return NotFoundError(f"There is no model {name!r}. GET /models lists them, and /update creates one.")


class ModelStore:
    """`unguarded_client` commits uploaded models, which may block Redis for several seconds."""

    def __init__(
        self, client: RedisClient, settings: Settings, unguarded_client: RedisClient | None = None
    ) -> None:
        self._client, self._unguarded_client = client, unguarded_client or client
        self._settings = settings

    async def list_records(self) -> dict[str, ModelRecord]:
        records = [_decode_record(raw) for raw in await self._client.hvals(keys.MODELS)]
        return {record.name: record for record in sorted(records, key=lambda record: record.name)}

    async def find_record(self, name: str, transaction: Transaction | None = None) -> ModelRecord | None:
        """Return the record, or None. If `transaction` is passed, it commits only if the record is unchanged."""
        raw = await self._client.hget(keys.MODELS, name)
        if transaction is not None:
            transaction.add_precondition(raw, "HGET", keys.MODELS, name)
        return None if raw is None else _decode_record(raw)

    async def get_record(self, name: str, transaction: Transaction | None = None) -> ModelRecord:
        if (record := await self.find_record(name, transaction)) is None:
            raise build_unknown_model_error(name)
        return record

    async def load_model(self, name: str, version: int, *, include_windows: bool = True) -> Model:
        not_found_error = NotFoundError(f"Version {version} of {name!r} has just been pruned or deleted.")
        if (raw := await self._client.hget(keys.get_manifests_key(name), version)) is None:
            raise not_found_error
        manifest = msgspec.json.decode(raw, type=Manifest)
        tensor_names = (
            manifest.tensors if include_windows else select_inference_tensor_names(manifest.tensors)
        )
        digests = list({manifest.tensors[tensor_name].digest for tensor_name in tensor_names})
        blobs = await self._client.hmget(keys.get_tensors_key(name), digests)
        if None in blobs:
            raise not_found_error
        return await asyncio.to_thread(
            manifest.build_model, dict(zip(digests, blobs, strict=True)), include_windows=include_windows
        )

    async def check_capacity(self) -> int:
        """Return the model count. Raise `ConflictError` if it has reached `max_models`."""
        model_count: int = await self._client.hlen(keys.MODELS)
        if model_count >= self._settings.max_models:
            raise ConflictError(
                f"The limit of {self._settings.max_models} models is reached. "
                "Delete one, or increase ROTORWATCH_MAX_MODELS."
            )
        return model_count

    async def stage_versions(
        self,
        transaction: Transaction,
        name: str,
        record: ModelRecord | None,
        pending_versions: Sequence[PendingVersion],
    ) -> ModelRecord:
        """Stage the new versions, the active pointer and the pruning. Read `record` under the same `transaction`."""
        if record is None:
            transaction.add_precondition(await self.check_capacity(), "HLEN", keys.MODELS)
            record = ModelRecord(name, 0, (), get_model_name(pending_versions[0].version.parent))
        last_number = record.versions[-1].version if record.versions else 0
        added_versions = [
            replace(pending_version.version, version=number)
            for number, pending_version in enumerate(pending_versions, last_number + 1)
        ]
        active_number = next(
            (version.version for version in added_versions[::-1] if not version.held_back), record.active
        )
        # Retain the previously active version too, so that a rollback is always possible.
        protected_numbers = {
            active_number,
            record.active,
            *(await find_dependent_sensors(self._client, name, transaction)).values(),
        }
        prunable_numbers = [
            candidate.version
            for candidate in record.versions
            if candidate.version not in protected_numbers and candidate.origin != "built-in"
        ]
        excess_count = len(record.versions) + len(added_versions) - self._settings.keep_versions
        pruned_numbers = prunable_numbers[: max(0, excess_count)]
        retained_versions = [version for version in record.versions if version.version not in pruned_numbers]
        await self._stage_tensors(
            transaction, name, [version.version for version in retained_versions], pending_versions
        )
        for number in pruned_numbers:
            transaction.add_command("HDEL", keys.get_manifests_key(name), number)
        for version, pending_version in zip(added_versions, pending_versions, strict=True):
            transaction.add_command(
                "HSET", keys.get_manifests_key(name), version.version, pending_version.manifest
            )
        return _stage_record(
            transaction, replace(record, active=active_number, versions=(*retained_versions, *added_versions))
        )

    async def add_version(
        self, name: str, pending_version: PendingVersion, *, only_if_absent: bool = False
    ) -> ModelRecord:
        async def build_transaction() -> tuple[Transaction | None, ModelRecord]:
            transaction = Transaction()
            record = await self.find_record(name, transaction)
            if record is not None and only_if_absent:
                return None, record
            return transaction, await self.stage_versions(transaction, name, record, [pending_version])

        return await run_transaction(self._unguarded_client, build_transaction)

    async def seed_builtin_model(self) -> None:
        """Store the packaged built-in model, unless Redis already has it."""
        if await self.find_record(BUILTIN_NAME) is None:
            builtin_version = await asyncio.to_thread(
                lambda: serialize_version(loading.load_model(read_builtin_model()), "built-in")
            )
            await self.add_version(BUILTIN_NAME, builtin_version, only_if_absent=True)

    async def activate_version(self, name: str, version: int) -> ModelRecord:
        async def build_transaction() -> tuple[Transaction, ModelRecord]:
            transaction = Transaction()
            record = await self.get_record(name, transaction)
            record = replace(record, active=record.get_version(version).version)
            return transaction, _stage_record(transaction, record)

        return await run_transaction(self._client, build_transaction)

    async def delete_model(self, name: str) -> None:
        if name == BUILTIN_NAME:
            raise ConflictError(
                f"Model {name!r} is built in and cannot be deleted. "
                "Activate its first version to undo its training."
            )

        async def build_transaction() -> tuple[Transaction, None]:
            transaction = Transaction(allow_oom=True)
            await self.get_record(name, transaction)
            if sensor_ids := list(await find_dependent_sensors(self._client, name, transaction)):
                raise ConflictError(
                    f"Model {name!r} is used by {len(sensor_ids)} sensor(s), including {sensor_ids[0]!r}. "
                    "Assign them another model first."
                )
            if job_ids := await find_dependent_jobs(self._client, name, transaction):
                raise ConflictError(
                    f"Job {job_ids[0]} depends on model {name!r}. Wait for it, or cancel it first."
                )
            transaction.add_command("HDEL", keys.MODELS, name)
            transaction.add_command("DEL", keys.get_manifests_key(name), keys.get_tensors_key(name))
            update_revision(transaction, keys.MODELS_REVISION)
            return transaction, None

        await run_transaction(self._client, build_transaction)

    async def _stage_tensors(
        self,
        transaction: Transaction,
        name: str,
        retained_numbers: Sequence[int],
        pending_versions: Sequence[PendingVersion],
    ) -> None:
        stored_digests = {digest.decode() for digest in await self._client.hkeys(keys.get_tensors_key(name))}
        blobs = {
            digest: blob
            for pending_version in pending_versions
            for digest, blob in pending_version.blobs.items()
        }
        unused_digests = stored_digests - blobs.keys()
        manifests_key = keys.get_manifests_key(name)
        raw_manifests = await self._client.hmget(manifests_key, retained_numbers) if retained_numbers else ()
        for raw in raw_manifests:
            if raw is not None:  # otherwise the record has changed, and `transaction` will fail
                manifest = msgspec.json.decode(raw, type=Manifest)
                unused_digests -= {entry.digest for entry in manifest.tensors.values()}
        for digest in unused_digests:
            transaction.add_command("HDEL", keys.get_tensors_key(name), digest)
        for digest in blobs.keys() - stored_digests:
            transaction.add_command("HSET", keys.get_tensors_key(name), digest, blobs[digest])


def _stage_record(transaction: Transaction, record: ModelRecord) -> ModelRecord:
    transaction.add_command("HSET", keys.MODELS, record.name, msgspec.json.encode(record))
    update_revision(transaction, keys.MODELS_REVISION)
    return record


def _decode_record(raw: bytes) -> ModelRecord:
    return msgspec.json.decode(raw, type=ModelRecord)
