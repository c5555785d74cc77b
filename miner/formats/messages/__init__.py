"""Turns JSON and Avro messages into a `Batch`."""
