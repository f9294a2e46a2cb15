"""Which fields are features, times and labels, and how they become rows of numbers."""
