"""The full search of the IIU-Lists."""
