"""All that touches numba's workings."""
