"""What a run found, for people: the summary, the live page and the report."""
