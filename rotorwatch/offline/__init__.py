"""Diagnosis and training from files, without a service."""
