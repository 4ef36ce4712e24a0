"""Batching of captures, inference, and the sensor updates that follow."""
