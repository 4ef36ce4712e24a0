"""Separator detection for CSV tables that have a header row, such as the manifest."""

SEPARATORS = ",;\t"


def detect_separator(header_line: str) -> str:
    """Return the most frequent of `SEPARATORS` in `header_line`. A tie goes to the one listed first."""
    return max(SEPARATORS, key=header_line.count)
