"""One thread that takes the browsers' requests and the compiler's results, and sends what has changed."""

from __future__ import annotations

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator
from queue import Empty, SimpleQueue
from typing import Any

from kernellab import compiler
from kernellab.devices.discovery import device
from kernellab.errors import Error
from kernellab.notebook.checking.channel import Channel, Message
from kernellab.notebook.checking.document import Cell, Document
from kernellab.notebook.status import queue_text

MAX_DOCUMENTS = 16  # each load of a page makes one; one that is dropped comes back at its next edit
# A small compile ends sooner than this, and then "compiling" would be a flicker and a wasted message.
PATIENCE_SECONDS = 0.15

_CHANGED: Message = {"type": "changed"}


class Service:
    def __init__(self, kernel: Any) -> None:
        self._id = uuid.uuid4().hex
        self._log = kernel.log
        self._documents: dict[str, Document] = {}  # least recently edited first
        self._status_text = ""
        self._inbox: SimpleQueue[Message] = SimpleQueue()
        self._channel = Channel(kernel, self._inbox.put)
        self._unsubscribe = compiler.subscribe(self._wake)
        self._inbox.put({"type": "hello"})
        self._thread = threading.Thread(target=self._serve, name="kernellab editor", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._unsubscribe()
        self._inbox.put({"type": "goodbye"})
        self._thread.join()
        for document in self._documents.values():
            document.close()
        self._channel.send({"type": "goodbye"})
        self._channel.close()

    def _wake(self, _: object) -> None:
        if self._documents:  # with no editor listening, nothing is sent
            self._inbox.put(_CHANGED)

    def _serve(self) -> None:
        due: float | None = None
        while True:
            messages = self._take(None if due is None else max(0, due - time.monotonic()))
            if any(message.get("type") == "goodbye" for message in messages):
                return
            due = due or time.monotonic() + PATIENCE_SECONDS
            with self._surviving():
                self._handle(messages)
            is_due = time.monotonic() >= due
            with self._surviving():
                self._publish(everything=is_due)
            due = None if is_due else due

    def _take(self, timeout: float | None) -> list[Message]:
        messages = []
        with contextlib.suppress(Empty):
            messages.append(self._inbox.get(timeout=timeout))
            while True:
                messages.append(self._inbox.get_nowait())
        return messages

    @contextlib.contextmanager
    def _surviving(self) -> Iterator[None]:
        """A fault here goes to the server's log, and not into whichever cell is running."""
        try:
            yield
        except Exception:
            self._log.exception("kernellab could not check a notebook")

    def _handle(self, messages: list[Message]) -> None:
        if any(message["type"] == "hello" for message in messages):
            self._send_status(_status_text())
        newest = {message["notebook"]: message["cells"] for message in messages if message["type"] == "check"}
        for name, cells in newest.items():
            self._documents[name] = document = self._documents.pop(name, None) or Document()
            document.update([Cell(**cell) for cell in cells])
        while len(self._documents) > MAX_DOCUMENTS:
            self._documents.pop(next(iter(self._documents))).close()

    def _publish(self, *, everything: bool) -> None:
        """The answer for the cell being typed leaves at once. The rest is gathered into one message."""
        for name, document in self._documents.items():
            if (everything or document.has_urgent_news) and (cells := document.take_news()):
                self._channel.send({"type": "answers", "notebook": name, "cells": cells})
        if everything and self._documents and (text := _status_text()) != self._status_text:
            self._send_status(text)

    def _send_status(self, text: str) -> None:
        self._status_text = text
        self._channel.send({"type": "status", "service": self._id, "text": text})


def _status_text() -> str:
    try:
        name = f"{device()} · {device().arch}"
    except Error:
        name = "No usable device"
    return f"{name} · {queue_text()}"
