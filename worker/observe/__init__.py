"""What the worker measures and logs about itself."""
