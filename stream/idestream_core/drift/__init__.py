"""The drift monitor: whether the stream has changed, and how."""
