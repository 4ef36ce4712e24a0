"""Dump and restore Redis as types and members, which no Redis version affects.

Binary values are blobs named by their SHA-256, so Redis values and model files share one copy of a tensor.
"""

import io
import tarfile

import numpy as np

from tests.compatibility.formats import compute_digest, split_model_file

PENDING_IDLE_MS = 60_000  # longer than the takeover timeout, so that the service claims the entry at once


def read_key(client, key, convert):
    """Return the type and members of `key`, with `convert` applied to each value's bytes."""
    key_type = client.type(key).decode()
    match key_type:
        case "string":
            members = convert(client.get(key))
        case "list":
            members = [convert(item) for item in client.lrange(key, 0, -1)]
        case "hash":
            members = _convert_fields(client.hgetall(key), convert)
        case "zset":
            members = [[convert(item), score] for item, score in client.zrange(key, 0, -1, withscores=True)]
        case "stream":
            members = [[id_.decode(), _convert_fields(fields, convert)] for id_, fields in client.xrange(key)]
        case _:
            raise ValueError(f"Key {key!r} has unsupported type {key_type!r}.")
    return {"type": key_type, "members": members}


def dump_redis(client, blobs):
    """Return every key's contents, and add the binary values to `blobs`."""

    def encode_value(value):
        if value.isascii() and value.decode().isprintable():
            return value.decode()
        blobs[digest := compute_digest(value)] = value
        return {"blob": digest}

    snapshot = {key.decode(): read_key(client, key, encode_value) for key in sorted(client.keys())}
    for key, contents in snapshot.items():
        if contents["type"] == "stream":
            contents |= _read_stream_state(client, key)
    return snapshot


def restore_redis(client, snapshot, blobs):
    def decode_value(value):
        return value if isinstance(value, str) else blobs[value["blob"]]

    for key, contents in snapshot.items():
        members = contents["members"]
        match contents["type"]:
            case "string":
                client.set(key, decode_value(members))
            case "list":
                client.rpush(key, *map(decode_value, members))
            case "hash":
                client.hset(key, mapping={field: decode_value(value) for field, value in members.items()})
            case "zset":
                client.zadd(key, {decode_value(item): score for item, score in members})
            case "stream":
                for entry_id, fields in members:
                    client.xadd(
                        key, {field: decode_value(value) for field, value in fields.items()}, entry_id
                    )
                _restore_stream_state(client, key, contents)


def read_model_tensors(path):
    """Return the tensors of a model file by digest. The service stores float16 windows as float32."""
    blobs = {}
    for dtype, _, data in split_model_file(path.read_bytes())[2].values():
        variants = [data, np.frombuffer(data, "<f2").astype("<f4").tobytes()] if dtype == "F16" else [data]
        blobs |= {compute_digest(variant): variant for variant in variants}
    return blobs


def write_blobs(path, blobs):
    with tarfile.open(path, "w:xz", preset=9) as archive:
        for digest, data in sorted(blobs.items(), key=lambda item: (len(item[1]), item[0])):
            entry = tarfile.TarInfo(digest)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))


def read_blobs(path):
    with tarfile.open(path) as archive:
        return {entry.name: archive.extractfile(entry).read() for entry in archive}


def _convert_fields(fields, convert):
    return {field.decode(): convert(value) for field, value in sorted(fields.items())}


def _read_stream_state(client, key):
    info = client.xinfo_stream(key)
    groups = {
        group["name"].decode(): {
            "last_delivered_id": group["last-delivered-id"].decode(),
            "pending": [
                [entry["message_id"].decode(), entry["consumer"].decode(), entry["times_delivered"]]
                for entry in client.xpending_range(key, group["name"], "-", "+", 1000)
            ],
        }
        for group in client.xinfo_groups(key)
    }
    return {
        "last_id": info["last-generated-id"].decode(),
        "added_count": info["entries-added"],
        "groups": groups,
    }


def _restore_stream_state(client, key, contents):
    client.execute_command("XSETID", key, contents["last_id"], "ENTRIESADDED", contents["added_count"])
    for name, group in contents["groups"].items():
        client.xgroup_create(key, name, group["last_delivered_id"])
        for entry_id, consumer, delivery_count in group["pending"]:
            client.xclaim(
                key,
                name,
                consumer,
                0,
                [entry_id],
                idle=PENDING_IDLE_MS,
                retrycount=delivery_count,
                force=True,
            )
