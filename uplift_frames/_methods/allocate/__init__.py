"""`allocate`: several treatments under one budget."""
