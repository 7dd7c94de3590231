# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Channels, which carry queues between hosts."""
from __future__ import annotations

import errno
import os
import sys
import time
from typing import Any

from . import _core
from ._background import Background

# On closing, messages go across for as long as one does in this time.
_PATIENCE_SECONDS = 1
# No descriptor tells when a queue has become empty.
_DRAIN_POLL_SECONDS = 0.005


def generate_key(path: str | os.PathLike[str]) -> None:
    """Writes a new, private file with a key, of which both ends of a channel need a copy."""
    _core.generate_key(os.fsencode(path))


class Channel(Background):
    """From Group.channel(). url has the port that a receiver was given."""

    def __init__(self, endpoint: _core.Handle, queues: tuple[str, ...], url: str, sends: bool,
                 first_tag: int, peer_rank: int, window: int, name: str | None,
                 senders: int) -> None:
        if not queues:
            raise ValueError("a channel needs a queue")
        self._channels: dict[str, _core.Handle] = {}
        self._sends, self.url = sends, url
        try:
            for tag, queue in enumerate(queues, first_tag):
                self._channels[queue] = _core.open_channel(endpoint, sends, queue, self.url, tag,
                                                           peer_rank, window, name, senders)
                self.url = _core.channel_url(self._channels[queue])
        except BaseException:
            # The traceback would keep the port.
            self._channels.clear()
            raise
        super().__init__(endpoint)

    def stats(self, queue: str | None = None) -> dict[str, Any]:
        """What "npuq channel --json" prints, for one of its queues: by default the first."""
        channels = self._channels
        with self._paused():
            queue = queue or next(iter(channels))
            return _core.channel_stats(channels[queue], self._sends, queue)

    def drain(self, timeout: float | None = None) -> None:
        """Waits until the other host has every message that a sender's queues hold now."""
        if not self._sends:
            raise OSError(errno.EPERM, "only a sender can drain")
        start = time.monotonic()
        for queue in list(self._channels):
            stats = self.stats(queue)
            last = stats["last_position"]
            while stats["queued"] and stats["position"] < last:
                if self._task.ended.is_set():
                    self._task.result()
                if timeout is not None and time.monotonic() - start >= timeout:
                    raise OSError(errno.ETIMEDOUT if timeout else errno.EAGAIN,
                                  f"{last - stats['position']} messages of {queue!r} have not "
                                  f"reached {self.url}; the link is {stats['state']}")
                time.sleep(_DRAIN_POLL_SECONDS)
                stats = self.stats(queue)
        self._open_handle()

    def _finish(self) -> None:
        with self._turn:
            for queue, channel in self._channels.items():
                before, left = sys.maxsize, _core.drain_channel(channel, _PATIENCE_SECONDS)
                while 0 < left < before:
                    before, left = left, _core.drain_channel(channel, _PATIENCE_SECONDS)
                if left and self._sends:
                    print(f"npuq: {left} messages have not reached {self.url}, and stay in the "
                          f"queue {queue!r}", file=sys.stderr)

    def close(self) -> None:
        """Stops it once its messages are across, or have stopped moving. The rest stay queued."""
        try:
            super().close()
        finally:
            self._channels = {}
