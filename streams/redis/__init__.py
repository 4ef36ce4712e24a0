"""Redis Streams: the producer, the consumer and transactions."""
