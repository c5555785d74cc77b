"""The health checks and the page of metrics."""
