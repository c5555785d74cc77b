"""The compiled reader of usual JSON messages."""
