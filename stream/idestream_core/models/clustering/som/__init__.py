"""The self-organising map: its lattice of nodes, and the clusterer built on it."""
