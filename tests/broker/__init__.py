"""A real single-node Apache Kafka on loopback, for tests, benchmarks and `make kafka`."""
