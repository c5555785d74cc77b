"""What to suggest for a cart, from the orders that held its items."""
