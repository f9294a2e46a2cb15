"""What is remembered of a stream for people to look at. All of it is bounded, and none of it is state."""
