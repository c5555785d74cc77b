"""Turns CSV, Parquet, workbooks and frames into a `Batch`."""
