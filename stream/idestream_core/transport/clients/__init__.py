"""One small interface to Kafka, and an adapter to it for each client library."""
