"""The public data sets, and how they are fetched."""
