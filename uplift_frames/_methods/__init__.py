"""One file or folder for each public method, with its signature, columns and formula."""
