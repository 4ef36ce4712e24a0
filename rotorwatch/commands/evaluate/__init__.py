"""Run the papers' evaluation protocols and additional ones, with tables and plots."""
