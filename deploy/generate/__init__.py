"""The sources of the dashboard, the alert rules and the metrics page. `make docs` writes them."""
