"""The arguments of a call, which are validated before any row is read."""
