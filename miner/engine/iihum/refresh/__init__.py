"""The incremental refresh of a standing query."""
