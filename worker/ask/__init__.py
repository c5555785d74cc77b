"""How a question gets its answer: the runner of searches, `iihum ask`, and searches across shards."""
