"""Turns JSON, Avro and Protobuf messages into a `Batch`. Start at `decoder`."""
