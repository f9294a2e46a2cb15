"""The one path for data, and the models and checks along it."""
