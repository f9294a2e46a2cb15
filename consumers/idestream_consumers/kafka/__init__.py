"""The Kafka worker: one pipeline and one transactional producer for each partition."""
