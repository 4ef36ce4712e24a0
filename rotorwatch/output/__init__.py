"""Text, table and plot output of the command-line interface."""
