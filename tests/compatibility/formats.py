"""Independent readers and writers of the binary formats: safetensors files, captures and job inputs."""

import hashlib
import json
from contextlib import suppress
from itertools import accumulate, pairwise

CAPTURE_MAGIC = b"RWC1"


def compute_digest(data):
    return hashlib.sha256(data).hexdigest()


def split_model_file(content):
    """Return the header's bytes, the metadata, and {name: (dtype, shape, bytes)} in file order."""
    header_end = 8 + int.from_bytes(content[:8], "little")
    entries = json.loads(content[8:header_end])
    metadata, data = entries.pop("__metadata__"), content[header_end:]
    tensors = {
        name: (entry["dtype"], entry["shape"], data[slice(*entry["data_offsets"])])
        for name, entry in sorted(entries.items(), key=lambda item: item[1]["data_offsets"])
    }
    return content[:header_end], metadata, tensors


def decode_model_file(content):
    _, metadata, tensors = split_model_file(content)
    return {
        "metadata": {key: decode_value(text.encode()) for key, text in sorted(metadata.items())},
        "tensors": {
            name: {"dtype": dtype, "shape": shape, "digest": compute_digest(data)}
            for name, (dtype, shape, data) in sorted(tensors.items())
        },
    }


def encode_capture(header, samples):
    header_bytes = json.dumps(header).encode()
    return CAPTURE_MAGIC + len(header_bytes).to_bytes(4, "little") + header_bytes + samples.tobytes()


def decode_value(value):
    """Decode a capture, JSON or text to JSON types."""
    if value.startswith(CAPTURE_MAGIC):
        header_end = 8 + int.from_bytes(value[4:8], "little")
        return {"header": json.loads(value[8:header_end]), "samples": compute_digest(value[header_end:])}
    with suppress(ValueError):
        return json.loads(value)
    return value.decode(errors="replace")


def decode_job_input(items):
    """`items` is a JSON list of part lengths, followed by chunks of the concatenated parts."""
    offsets, data = accumulate(json.loads(items[0]), initial=0), b"".join(items[1:])
    return [decode_value(data[start:end]) for start, end in pairwise(offsets)]
