"""What producers and consumers share: wire formats, client settings, topic administration."""
