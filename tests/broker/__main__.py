"""`make kafka`: one node in the foreground, on 127.0.0.1:$PORT. Its data goes when it stops."""

import os
import shutil
import signal
import sys
from contextlib import suppress

from tests.broker.node import PROGRAMS, Broker


def main():
    for program, package in PROGRAMS.items():
        if not shutil.which(program):
            sys.exit(f"Kafka needs {program}: install it, for example with `apt-get install {package}`")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print("Starting Apache Kafka (the first start downloads it)", flush=True)
    try:
        with suppress(KeyboardInterrupt), Broker(int(os.environ.get("PORT") or 9092)) as broker:
            print(f"Kafka is ready on {broker.address}. Ctrl-C stops it and deletes its data.", flush=True)
            sys.exit(broker.process.wait())
    except RuntimeError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
