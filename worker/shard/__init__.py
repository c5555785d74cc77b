"""A shard at work: following, taking over, and the batch loop of its leader."""
