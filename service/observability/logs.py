"""The log format of the service and its trainer."""

import logging


def configure_logging() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("rotorwatch").setLevel(logging.INFO)
