"""Where records come from: data sets, file readers, pacing and the Kafka publisher."""
