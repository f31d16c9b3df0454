"""What a rule is: its forms, its logic, and how it is written as JSON, sentences and SQL."""
