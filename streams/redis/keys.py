"""The stream keys, field names and length limits shared by gateways and the service."""

CAPTURE_STREAM = "rotorwatch:captures"
RESULT_STREAM = "rotorwatch:results"
DEAD_LETTER_STREAM = "rotorwatch:dead-letters"
HANDLED_COUNTER = "rotorwatch:captures-handled"
BATCH_PREFIX = "rotorwatch:capture-batch:"
CONSUMER_GROUP = "rotorwatch"

CAPTURE_FIELD = "capture"
ID_FIELD = "id"
RESULT_FIELD = "result"

MAX_BACKLOG = 100_000
MAX_RESULTS = 20_000
MAX_DEAD_LETTERS = 1_000
