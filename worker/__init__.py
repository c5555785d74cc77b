"""The Kafka worker and the command line, built on `miner`."""
