"""Numbers, times, names and paths, whatever they came in."""
