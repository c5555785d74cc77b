"""The experiments of both papers. `make experiments` runs them, and writes their figures into docs/."""
