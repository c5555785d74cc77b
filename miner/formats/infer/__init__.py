"""Looks at a table, and works out the plan by which it is read."""
