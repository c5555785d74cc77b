"""Readers that turn messages and files into a `Batch`, and writers of results."""
