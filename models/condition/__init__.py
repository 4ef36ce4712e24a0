"""Signal quality and condition indicators, which need no model."""
