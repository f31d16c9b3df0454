"""What was asked: the study, its checked arguments, and the question."""
