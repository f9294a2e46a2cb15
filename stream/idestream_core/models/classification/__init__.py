"""Classifiers of mail, reviews and images."""
