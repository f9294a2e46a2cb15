"""The live page and the report. Both show sheets: one for each model and partition."""
