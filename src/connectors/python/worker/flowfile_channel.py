"""The connection to the engine.

Standard input arrives as a socket, and standard output as a file of eight bytes. Both move to
other descriptors at once, so that nothing which a script reads or prints can reach them.

A frame is two lengths, then UTF-8 text, then bytes. Each frame gets one frame in reply.
"""

from __future__ import annotations

import mmap
import os
import struct
import sys

HEAD = struct.Struct("<QQ")


class Channel:
    def __init__(self) -> None:
        socket = os.dup(0)
        self.reader = os.fdopen(socket, "rb", closefd=False)
        self.writer = os.fdopen(socket, "wb", closefd=False)
        # The number of the call that is running, from 1, or else 0. The engine reads it to time
        # each call, and to learn which call ended the worker.
        self.progress = memoryview(mmap.mmap(1, 8)).cast("Q")
        self.progress[0] = 0
        nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr

        def disconnect() -> None:
            os.dup2(nothing, socket, inheritable=False)

        # A process that the script forks must not answer in the worker's place.
        os.register_at_fork(after_in_child=disconnect)

    def receive(self) -> tuple[bytes, bytes] | None:
        """The next frame, or None once the engine has no more work."""
        head = self.reader.read(HEAD.size)
        if len(head) < HEAD.size:
            return None
        text_size, data_size = HEAD.unpack(head)
        return self.reader.read(text_size), self.reader.read(data_size)

    def send(self, text: bytes, data: bytes = b"") -> None:
        self.progress[0] = 0
        self.writer.writelines([HEAD.pack(len(text), len(data)), text, data])
        self.writer.flush()
