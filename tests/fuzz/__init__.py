"""Seeded fuzzers of the decoders. `python -m tests.fuzz TARGET --seconds 600` runs one at length."""
