"""The command-line interface, which connects the other packages."""
