"""The consensus of BIRCH and mean shift: two groupings of one CF-tree's leaves, and a vote between them."""
