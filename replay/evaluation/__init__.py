"""Evaluation protocols, and the reports and plots that they share."""
