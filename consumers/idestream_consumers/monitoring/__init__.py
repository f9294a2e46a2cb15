"""The metrics, and the server that offers them and the live page."""
