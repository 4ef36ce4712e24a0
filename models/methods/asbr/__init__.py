"""The method `asbr`: ASBR-CL, adaptive stage-aware balanced replay, as published."""
