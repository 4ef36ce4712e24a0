"""Check that a JSON value contains an expected one."""

from dataclasses import dataclass

PROBABILITY_KEYS = ("probabilities", "confidence")


@dataclass(frozen=True)
class Comparison:
    """Objects may gain keys. Below a key in `unstable_keys` only the structure must match, not the values."""

    unstable_keys: frozenset[str] = frozenset()
    probability_tolerance: float = 0.02
    relative_tolerance: float = 1e-3

    def find_differences(self, expected, actual, path=()):
        location = ".".join(map(str, path))
        is_stable = self.unstable_keys.isdisjoint(path)
        if isinstance(expected, dict) and isinstance(actual, dict):
            for key, value in expected.items():
                if key in actual:
                    yield from self.find_differences(value, actual[key], (*path, key))
                else:
                    yield f"{location}: key {key!r} is missing"
        elif isinstance(expected, list) and isinstance(actual, list):
            if is_stable and len(expected) != len(actual):
                yield f"{location}: expected {len(expected)} items, got {len(actual)}"
            for index, (expected_item, actual_item) in enumerate(zip(expected, actual, strict=False)):
                yield from self.find_differences(expected_item, actual_item, (*path, index))
        elif not (self._is_equal(expected, actual, path) if is_stable else _is_same_type(expected, actual)):
            yield f"{location}: expected {expected!r:.200}, got {actual!r:.200}"

    def _is_equal(self, expected, actual, path):
        if not (isinstance(expected, float) and isinstance(actual, int | float)):
            return expected == actual
        if any(key in PROBABILITY_KEYS for key in path):
            return abs(expected - actual) <= self.probability_tolerance
        # The cap keeps the tolerance meaningful for timestamps.
        return abs(expected - actual) <= self.relative_tolerance * min(max(abs(expected), 1e-3), 100)


def _is_same_type(expected, actual):
    """A measurement may become null or cease to be null, but text and containers must remain."""
    return not isinstance(expected, str | dict | list) or type(expected) is type(actual)
