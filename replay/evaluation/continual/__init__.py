"""Continual learning evaluations: the ASBR-CL paper's protocols and baselines, and additional protocols."""
