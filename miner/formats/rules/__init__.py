"""The plan by which an input is read, and the rules that carry it out for tables and messages alike."""
