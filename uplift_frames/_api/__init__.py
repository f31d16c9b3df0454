"""The public functions and their docstrings. Each checks its arguments and states a question."""
