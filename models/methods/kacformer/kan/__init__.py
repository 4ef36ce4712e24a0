"""Kolmogorov-Arnold layers: torch modules for training and CUDA, and numba kernels for the CPU."""
