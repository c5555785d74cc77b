"""Looks at a table or at some messages, and works out the plan by which they are read."""
