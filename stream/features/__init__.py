"""From parsed records to what a model takes: columns, numbers and scales."""
