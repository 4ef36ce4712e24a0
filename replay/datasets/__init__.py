"""Data sets in their published layouts. Each data set's module defines `list_files(directory)`."""
