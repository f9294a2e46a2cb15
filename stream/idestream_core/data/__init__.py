"""Records as they were parsed, and the format of saved state."""
