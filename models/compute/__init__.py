"""Array types, device selection, SIMD primitives and small numerical functions."""
