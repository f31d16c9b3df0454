"""The one executor, and the evidence that it gives the core."""
