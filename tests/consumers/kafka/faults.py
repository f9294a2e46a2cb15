"""`python -m tests.consumers.kafka.faults WHEN METHOD N WHAT ...`: idestream, with one fault.

The process sends itself the signal WHAT, or sleeps WHAT seconds, before or after the Nth call of METHOD,
which is one of the pipeline, or one of the producer of whichever client library is in use.
"""

import itertools
import os
import signal
import sys
import time

from kafka import KafkaProducer

from idestream.cli import main
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.transport.clients import confluent, kafka_python


def arrange(owner, when, name, count, what):
    method, calls = getattr(owner, name), itertools.count(1)

    def inject(due):
        if due and what.isdigit():
            time.sleep(int(what))
        elif due:
            os.kill(os.getpid(), signal.Signals[what])

    def with_fault(*arguments, **keywords):
        due = next(calls) == int(count)
        inject(due and when == "before")
        result = method(*arguments, **keywords)
        inject(due and when == "after")
        return result

    setattr(owner, name, with_fault)


def program(*fault):
    return ("-m", "tests.consumers.kafka.faults", *map(str, fault))


if __name__ == "__main__":
    # Offsets and the commit are one call of the interface. Only this library lets a fault come between them.
    for owner in (Pipeline, confluent.Producer, kafka_python.Producer, KafkaProducer):
        if sys.argv[2] in vars(owner) and (owner is not KafkaProducer or sys.argv[2] == "commit_transaction"):
            arrange(owner, *sys.argv[1:5])
    del sys.argv[1:5]
    main()
