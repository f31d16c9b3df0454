"""What is estimated, each with its influence."""
