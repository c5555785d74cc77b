"""Writes results, and batches as messages."""
