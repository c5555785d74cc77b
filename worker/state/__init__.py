"""What a shard holds, and its stored form. Nothing here talks to Kafka; docs/storage.md has the format."""
