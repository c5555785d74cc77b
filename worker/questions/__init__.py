"""`iihum ask`: both the side that asks and the side that answers."""
