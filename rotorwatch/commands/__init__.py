"""Diagnose rotating machines from vibration signals, with continual learning."""
