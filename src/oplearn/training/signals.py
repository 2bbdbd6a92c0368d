"""Ctrl-C and SIGTERM as requests to stop after the present step."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any


@contextmanager
def deferred(signals: Sequence[signal.Signals]) -> Iterator[threading.Event]:
    """Yield an event that the first of these signals sets. A second Ctrl-C acts as usual.

    A second SIGTERM does not, since Slurm and torchrun each send one.
    """
    received = threading.Event()
    previous_handlers: dict[signal.Signals, Any] = {}

    def note(*_: object) -> None:
        received.set()
        if signal.SIGINT in previous_handlers:
            signal.signal(signal.SIGINT, previous_handlers[signal.SIGINT])

    if threading.current_thread() is threading.main_thread():
        previous_handlers.update({number: signal.signal(number, note) for number in signals})
    try:
        yield received
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
