"""The engines, and what they share: their contract, and collecting, sorting and explaining patterns."""
