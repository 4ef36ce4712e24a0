import json
import struct
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rotorwatch.models.errors import InputError
from rotorwatch.service.diagnosis.received_capture import validate_capture
from rotorwatch.streams.contract.capture import Capture, CaptureMetadata, decode_capture, encode_capture
from rotorwatch.streams.contract.errors import MessageError
from rotorwatch.streams.conversion import build_signal

SAMPLES = np.arange(12, dtype=np.float32).reshape(2, 6)
METADATA = CaptureMetadata(
    sample_rate=8000, channels=2, sensor="pümp", timestamp=1.5, bearing={"bpfi": 5.4, "bpfo": 3.6}
)
MESSAGE = encode_capture(Capture(METADATA, SAMPLES))
deterministic_settings = settings(derandomize=True, database=None, deadline=None, max_examples=400)


def build_raw_message(header, samples=b"\0" * 48):
    header_bytes = json.dumps(header).encode()
    return b"RWC1" + struct.pack("<I", len(header_bytes)) + header_bytes + samples


def assert_decodes_or_rejects(message):
    """Fail on any exception other than `InputError` and `MessageError`."""
    with suppress(InputError, MessageError):
        capture = validate_capture(decode_capture(message), 0.0).capture
        assert np.isfinite(build_signal(capture).samples).all()


def test_encode_decode_round_trips():
    capture = decode_capture(MESSAGE)
    assert capture.metadata == METADATA
    assert np.array_equal(capture.samples, SAMPLES)


@pytest.mark.parametrize("sensor", ["a", "ab", "abc", "abcd"])
def test_decode_manually_built_message_handles_any_alignment(sensor):
    header = {"sample_rate": 8000, "channels": 2, "sensor": sensor}
    capture = decode_capture(build_raw_message(header, struct.pack("<12f", *range(12))))
    assert np.array_equal(capture.samples, SAMPLES)
    assert capture.samples.flags.aligned


@pytest.mark.parametrize(
    ("message", "expected_error"),
    [
        (b"", "RWC1"),
        (MESSAGE[:20], "Header length"),
        (MESSAGE[:-1], "float32"),
        (build_raw_message({}), "sample_rate"),
        (build_raw_message({"sample_rate": 1, "speed": 2}), "speed"),
        (build_raw_message({"sample_rate": 1, "channels": 10**30}), "channels"),
    ],
)
def test_decode_invalid_message_reports_cause(message, expected_error):
    with pytest.raises(MessageError, match=expected_error):
        decode_capture(message)


@deterministic_settings
@given(
    st.lists(st.tuples(st.integers(0, len(MESSAGE)), st.integers(0, 6), st.binary(max_size=6)), max_size=4)
)
def test_decode_corrupted_message_raises_only_expected_errors(edits):
    message = MESSAGE
    for offset, deleted_count, inserted_bytes in edits:
        message = message[:offset] + inserted_bytes + message[offset + deleted_count :]
    assert_decodes_or_rejects(message)


JSON_SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=12)
BEARING_OBJECTS = st.dictionaries(
    st.sampled_from(["bpfi", "bpfo", "bsf", "ftf", "elements", "pitch_diameter"]), JSON_SCALARS
)


@deterministic_settings
@given(
    st.dictionaries(
        st.sampled_from(CaptureMetadata.__struct_fields__),
        JSON_SCALARS | BEARING_OBJECTS | st.lists(JSON_SCALARS),
        max_size=2,
    )
)
def test_decode_arbitrary_header_raises_only_expected_errors(header):
    assert_decodes_or_rejects(build_raw_message({"sample_rate": 8000, **header}))
