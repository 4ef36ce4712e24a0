"""The wire contract, file readers, and the Redis Streams producer and consumer."""
