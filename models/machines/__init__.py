"""Bearing geometry, fault types and the meaning of class labels."""
