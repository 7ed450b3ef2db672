"""The line to the browser: requests come on the control channel, and events leave on a comm."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import comm

TARGET = "kernellab"

Message = dict[str, Any]


class Channel:
    """The control channel has its own thread, so requests arrive while a cell runs.

    That takes a private method of ipykernel's. Without it they come on the comm, between cells.
    """

    def __init__(self, kernel: Any, receive: Callable[[Message], None]) -> None:
        self._kernel = kernel
        self._has_control = _can_hook(kernel)
        # Never opened: a front end that does not know the target would close it, and log an error.
        comm_id = f"{TARGET}:{'control' if self._has_control else 'shell'}"
        self._comm = comm.create_comm(target_name=TARGET, comm_id=comm_id, primary=False)
        comm.get_comm_manager().register_comm(self._comm)
        self._comm.on_msg(lambda message: receive(message["content"]["data"]))
        if self._has_control:
            kernel.control_handlers[TARGET] = lambda _, __, message: receive(message["content"]["data"])
            self._publish_status = kernel._publish_status
            kernel._publish_status = self._publish_status_of_others

    def send(self, event: Message) -> None:
        self._comm.send(event)

    def close(self) -> None:
        self._comm.close()
        if self._has_control:
            del self._kernel.control_handlers[TARGET]
            self._kernel._publish_status = self._publish_status

    def _publish_status_of_others(self, status: str, channel: str, parent: Message | None = None) -> None:
        """The "idle" after one of our requests would hide a running cell."""
        request = parent or self._kernel.get_parent(channel)
        if request.get("header", {}).get("msg_type") != TARGET:
            self._publish_status(status, channel, parent)


def _can_hook(kernel: Any) -> bool:
    publish = getattr(kernel, "_publish_status", lambda: None)
    parameters = list(inspect.signature(publish).parameters)
    return hasattr(kernel, "control_handlers") and parameters == ["status", "channel", "parent"]
