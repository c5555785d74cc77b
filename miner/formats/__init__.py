"""Turns files and messages into a `Batch`: readers find the fields, `infer` plans, and `rules` prices."""
