"""Chaos scenarios on real processes. tests/resilience runs them at a small scale, scripts/chaos at full scale."""
