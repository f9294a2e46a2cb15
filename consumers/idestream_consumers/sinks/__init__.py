"""Where results go: the files that a run writes, and a webhook."""
