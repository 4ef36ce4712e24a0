"""Exemplar selection: which windows a model retains within its budget."""
