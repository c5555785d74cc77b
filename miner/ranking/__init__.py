"""Rankings and filters that stand on an engine's search by utility, whichever the engine."""
