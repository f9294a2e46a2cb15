"""From mail, reviews and pictures to what a classifier takes."""
