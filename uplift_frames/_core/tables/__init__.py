"""The result table of each question: estimates, their uncertainty, and their caveats."""
