"""Limits on signals and models, documented in docs/api.md."""

MAX_CHANNELS = 32
MAX_SAMPLES = 40_000_000  # per capture, over all channels
MAX_AMPLITUDE = 1e12  # above any 32-bit ADC count
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 100.0, 1_000_000.0
MAX_RPM = 200_000.0
MAX_CLASSES = 200
MAX_LABEL_LENGTH = 80
MAX_BUDGET = 2_000
MIN_WINDOW_LENGTH, MAX_WINDOW_LENGTH = 64, 65_536
