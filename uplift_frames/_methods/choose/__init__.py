"""`choose` and `cutoff`: the most profitable rule, corrected for the winner's curse."""
