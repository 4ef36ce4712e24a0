"""A model's spec, its immutable versions and their file format."""
