"""Stands before OpenSSH's SFTP server, and gives it the quirk that the file `quirk` names."""

import struct
import subprocess
import sys
from pathlib import Path

OPEN, FSTAT, REMOVE, RENAME, STATUS, NAME, ATTRS = 3, 8, 13, 18, 101, 104, 105
NO_SUCH_FILE, DENIED, UNSUPPORTED = 2, 3, 8
quirk = Path(__file__).with_name("quirk").read_text()
server = subprocess.Popen([sys.argv[1]], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def receive(stream):
    head = stream.read(4)
    return bytearray(stream.read(int.from_bytes(head, "big")))


def send(stream, packet):
    stream.write(struct.pack(">I", len(packet)) + packet)
    stream.flush()


def after_string(packet, at):
    return at + 4 + int.from_bytes(packet[at : at + 4], "big")


def status(request, code):
    return bytes([STATUS]) + request[1:5] + struct.pack(">III", code, 0, 0)


def answer(request):
    kind, file = request[0], Path("in/a")
    if kind == FSTAT and quirk in ("no such file", "one download"):
        return status(request, NO_SUCH_FILE)
    if kind == FSTAT and quirk == "unsupported":
        return status(request, UNSUPPORTED)
    if kind == FSTAT and quirk == "no time":
        return bytes([ATTRS]) + request[1:5] + struct.pack(">IQ", 1, file.stat().st_size)
    if kind == RENAME and quirk == "no rename":
        return status(request, DENIED)
    if kind in (REMOVE, RENAME) and quirk == "late writer" and file.exists():
        file.write_text("12")
    send(server.stdin, request)
    reply = receive(server.stdout)
    if kind == OPEN and quirk == "one download":
        file.unlink()
    if reply[0] == ATTRS and quirk == "other time":
        reply[-1] ^= 1
    at = 9
    while reply[0] == NAME and at < len(reply):
        # After two names come flags, size, owner, group, mode and two times.
        at = after_string(reply, after_string(reply, at)) + 32
        if at <= len(reply) and quirk == "no type":
            reply[at - 10] &= 0x0F
        if at <= len(reply) and quirk == "size 0":
            reply[at - 28 : at - 20] = bytes(8)
    return reply


while request := receive(sys.stdin.buffer):
    send(sys.stdout.buffer, answer(request))
