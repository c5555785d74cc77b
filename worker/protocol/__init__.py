"""Output messages, written and read. Nothing here talks to Kafka."""
