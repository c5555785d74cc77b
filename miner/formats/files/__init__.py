"""Tells what a file is, and hands it to its reader."""
