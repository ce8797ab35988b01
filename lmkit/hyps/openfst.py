"""The header of OpenFst's binary files."""

import struct
from typing import NamedTuple

MAGIC = struct.pack("<i", 2125659606)
_FIELDS = struct.Struct("<iiQqqq")


class Header(NamedTuple):
    kind: bytes  # b"vector" or b"const"
    arc_type: bytes
    version: int
    flags: int
    properties: int
    start: int
    states: int
    arcs: int

    @classmethod
    def unpack(cls, data: bytes, at: int) -> tuple["Header", int]:
        """The header at `at`, and where it ends. Raises `struct.error` if it is cut off."""
        kind, at = read_string(data, at + len(MAGIC))
        arc_type, at = read_string(data, at)
        return cls(kind, arc_type, *_FIELDS.unpack_from(data, at)), at + _FIELDS.size

    def pack(self) -> bytes:
        names = (struct.pack("<i", len(name)) + name for name in (self.kind, self.arc_type))
        return MAGIC + b"".join(names) + _FIELDS.pack(*self[2:])


def read_string(data: bytes, at: int) -> tuple[bytes, int]:
    (size,) = struct.unpack_from("<I", data, at)
    return struct.unpack_from(f"{size}s", data, at + 4)[0], at + 4 + size
