"""The learning core: batches, columns, models, events, the pipeline and its state."""
