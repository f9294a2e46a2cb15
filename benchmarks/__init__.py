"""The measurements behind the tables in the docs. Run them with `python -m benchmarks`."""
