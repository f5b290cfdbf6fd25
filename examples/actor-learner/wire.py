"""What the learner and its actors share: an address, and lines of JSON."""

import json
import os
from typing import Any, TextIO


def learner_address() -> tuple[str, int]:
    host, _, port = os.environ["SORTIE_LEARNER_ADDR"].rpartition(":")
    return host, int(port)


def send(stream: TextIO, message: Any) -> None:
    stream.write(json.dumps(message) + "\n")
    stream.flush()


def receive(stream: TextIO) -> Any:
    line = stream.readline()
    if not line:
        raise ConnectionError("the other end has hung up")
    return json.loads(line)
