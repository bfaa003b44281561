"""Messages from one process to another. A collective would need both at once, and in the same order."""

from __future__ import annotations

import collections
import contextlib
import os
import secrets
import socket
import threading
from collections.abc import Hashable, Sequence
from multiprocessing import connection
from typing import Any

from jtensor.distributed._errors import lost, timed_out


class Mail:
    """A connection to each other process. A thread takes in whatever comes, so sending never waits for a receiver."""

    def __init__(self, interface: str, rank: int, size: int) -> None:
        self._rank, key = rank, secrets.token_hex()
        self._listener = connection.Listener((interface, 0), backlog=size, authkey=key.encode())
        self.address = [*self._listener.address, key]
        self._connections: dict[int, connection.Connection] = {}
        self._arrived: collections.defaultdict[Hashable, list[tuple[int, Any]]] = collections.defaultdict(list)
        self.gone: set[int] = set()
        self._changed, self._sending = threading.Condition(), threading.Lock()
        self._reader = threading.Thread(target=self._take_in, name="jtensor.distributed", daemon=True)

    def connect(self, addresses: Sequence[Sequence[Any]]) -> None:
        with self._listener:
            for rank, (host, port, key) in enumerate(addresses[: self._rank]):
                self._connections[rank] = connection.Client((host, port), authkey=key.encode())
                self._connections[rank].send(self._rank)
            for _ in addresses[self._rank + 1 :]:
                accepted = self._listener.accept()
                self._connections[accepted.recv()] = accepted
        self._reader.start()

    def _take_in(self) -> None:
        ranks: dict[Any, int] = {each: rank for rank, each in self._connections.items()}
        while ranks:
            ready: Any
            for ready in connection.wait(list(ranks)):
                try:
                    subject, message = ready.recv()
                except (EOFError, OSError):
                    subject = None
                with self._changed:
                    if subject is None:
                        self.gone.add(ranks.pop(ready))
                    else:
                        self._arrived[subject].append((ranks[ready], message))
                    self._changed.notify_all()

    def leave(self) -> None:
        """Tell the others that nothing more will come."""
        for each in self._connections.values():
            with contextlib.suppress(OSError), socket.socket(fileno=os.dup(each.fileno())) as duplicate:
                duplicate.shutdown(socket.SHUT_WR)

    def outlive_others(self) -> None:
        self.leave()
        self._reader.join()

    def send(self, rank: int, subject: Hashable, message: Any) -> None:
        try:
            with self._sending:
                self._connections[rank].send((subject, message))
        except OSError as error:
            raise lost("to take a message", error) from None

    def take(self, senders: Sequence[int], subject: Hashable) -> tuple[int, Any] | None:
        """Return the first message on this subject from any of these ranks, and its sender; None if there is none."""
        with self._changed:
            waiting = self._arrived.get(subject, [])
            place = next((place for place, (sender, _) in enumerate(waiting) if sender in senders), None)
            if place is not None and len(waiting) == 1:
                del self._arrived[subject]
            return None if place is None else waiting.pop(place)

    def receive(self, senders: Sequence[int], subject: Hashable, seconds: float) -> tuple[int, Any]:
        with self._changed:
            found: Any = self._changed.wait_for(
                lambda: self.take(senders, subject) or self.gone.issuperset(senders), seconds
            )
        if isinstance(found, bool):
            raise lost("to send", "it has left") if found else timed_out(seconds, "to send")
        return found
