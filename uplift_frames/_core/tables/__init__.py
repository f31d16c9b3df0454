"""The result table of each question: estimates, their uncertainty, and what must be said of them."""
