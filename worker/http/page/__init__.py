"""What the page asks of the server. These routes serve only the page, and may change with it."""
