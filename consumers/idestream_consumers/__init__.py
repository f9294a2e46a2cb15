"""Where a pipeline runs: in process or as a Kafka worker, with its sinks, metrics and page."""
