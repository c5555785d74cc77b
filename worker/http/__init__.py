"""`iihum serve`: the HTTP API, the page and the report."""
