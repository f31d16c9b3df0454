"""Every formula and edge case, on NumPy arrays. Nothing here imports a dataframe library.

Arrays hold all segments end to end, so many segments cost little more than one. The notation
follows docs/methods.md.
"""
