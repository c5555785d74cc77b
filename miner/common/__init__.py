"""Amounts, times, names and flat arrays, which every other part uses."""
