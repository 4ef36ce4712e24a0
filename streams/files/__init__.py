"""Vibration file readers. The CLI, HTTP uploads and the replayer all call `reader.read_capture`."""
