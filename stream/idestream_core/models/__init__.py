"""The models, and what the pipeline asks of each."""
