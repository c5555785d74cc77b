"""What both engines share: their contract, and collecting, sorting and explaining patterns."""
