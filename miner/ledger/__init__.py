"""The transactions that count, and the rules by which they enter and leave."""
