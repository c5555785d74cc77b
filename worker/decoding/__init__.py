"""Turns Kafka messages into a `Batch`, with a Schema Registry's help where one is named."""
