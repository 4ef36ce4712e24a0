"""Data set readers, the machine simulator, the replayer and the evaluation protocols."""
