"""Reads from an executable's header where it can run."""

import struct
from collections.abc import Callable
from dataclasses import dataclass

from .platforms import OLDEST_MACOS

PT_INTERP = 3
LC_SEGMENT_64, LC_VERSION_MIN_MACOSX, LC_BUILD_VERSION = 0x19, 0x24, 0x32


@dataclass(frozen=True)
class Header:
    system: str
    cpu: str
    length: int = 0
    """Where the last of the parts that it lists ends."""
    needs: str | None = None
    """What it needs that some machines of its platform lack."""


def read(data: bytes) -> Header | None:
    """None if it is no executable. Raises `ValueError` if it is a damaged one."""
    reader = next((reader for magic, reader in READERS.items() if data.startswith(magic)), None)
    try:
        header = reader(data) if reader else None
    except (struct.error, OverflowError):
        raise ValueError("is cut short in its header") from None
    if header and header.length > len(data):
        raise ValueError(f"is cut short: it has {len(data)} of {header.length} bytes")
    return header


def _cpu(number: int, x64: int, arm64: int) -> str:
    return {x64: "x64", arm64: "arm64"}.get(number, f"machine {number:#x}")


def _elf(data: bytes) -> Header:
    width, order, abi, machine, table, sections = struct.unpack_from("<4xBBxB10xH12xQQ", data)
    if (width, order) != (2, 1):
        return Header("linux", "32-bit or big-endian")
    step, count, section_size, section_count = struct.unpack_from("<4H", data, 54)
    segments = [struct.unpack_from("<I4xQ16xQ", data, table + step * index) for index in range(count)]
    length = max([sections + section_size * section_count, *(start + size for _, start, size in segments)])
    is_dynamic = any(kind == PT_INTERP for kind, _, _ in segments)
    needs = "shared libraries; build it natively, with the C library's archive installed"
    system = "linux" if abi in (0, 3) else f"ELF system {abi}"
    return Header(system, _cpu(machine, 62, 183), length, needs if is_dynamic else None)


def _pe(data: bytes) -> Header:
    (start,) = struct.unpack_from("<I", data, 60)
    signature, machine, count, optional_size = struct.unpack_from("<4sHH12xH", data, start)
    if signature != b"PE\0\0":
        raise ValueError("has no PE header")
    table = start + 24 + optional_size
    ends = [sum(struct.unpack_from("<16xII", data, table + 40 * index)) for index in range(count)]
    return Header("win32", _cpu(machine, 0x8664, 0xAA64), max(ends, default=0))


def _mach_o(data: bytes) -> Header:
    machine, count = struct.unpack_from("<4xI8xI", data)
    position, length, system, oldest = 32, 0, "darwin", 0
    for _ in range(count):
        kind, size = struct.unpack_from("<II", data, position)
        if size < 8:
            raise ValueError("has a damaged load command")
        if kind == LC_SEGMENT_64:
            length = max(length, sum(struct.unpack_from("<40xQQ", data, position)))
        elif kind == LC_VERSION_MIN_MACOSX:
            (oldest,) = struct.unpack_from("<8xI", data, position)
        elif kind == LC_BUILD_VERSION:
            device, oldest = struct.unpack_from("<8xII", data, position)
            system = "darwin" if device == 1 else f"Apple system {device}"
        position += size
    major, minor = oldest >> 16, oldest >> 8 & 0xFF
    needs = f"macOS {major}.{minor}" if (major, minor) > OLDEST_MACOS else None
    return Header(system, _cpu(machine, 0x01000007, 0x0100000C), length, needs)


READERS: dict[bytes, Callable[[bytes], Header]] = {
    b"\x7fELF": _elf,
    b"MZ": _pe,
    b"\xcf\xfa\xed\xfe": _mach_o,
    b"\xce\xfa\xed\xfe": lambda _: Header("darwin", "32-bit"),
    b"\xca\xfe\xba\xbe": lambda _: Header("darwin", "universal"),
}
