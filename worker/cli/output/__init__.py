"""What the commands write: tables, sentences, lines of results and progress bars."""
