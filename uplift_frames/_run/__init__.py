"""The one executor, and the data that it gives the core."""
