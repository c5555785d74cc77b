"""Puts a query to the orders of one stream, window and level, and makes the result."""
