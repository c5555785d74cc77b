"""The work behind the commands: reading files, mining them, sending them, and reading sets back."""
