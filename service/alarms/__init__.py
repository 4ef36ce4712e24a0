"""The alarm rules, which derive a sensor's alarm level from its captures. Pure functions without I/O."""
