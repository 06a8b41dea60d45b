"""Mapping a file into memory without keeping it open.

Before Python 3.13, `mmap` holds a file descriptor for as long as a mapping lives. macOS allows a
process 256 of those, and a large gallery maps more files than that.
"""

import ctypes
import mmap
import os
import sys
import weakref
from pathlib import Path

if sys.platform == "win32" or sys.version_info >= (3, 13):
    # Windows' mappings hold handles, of which there is no shortage.
    _OPTIONS = {} if sys.platform == "win32" else {"trackfd": False}

    def _map(descriptor: int, size: int) -> memoryview:
        return memoryview(mmap.mmap(descriptor, size, access=mmap.ACCESS_READ, **_OPTIONS))

else:
    _libc = ctypes.CDLL(None, use_errno=True)
    _libc.mmap.restype, _FAILED = ctypes.c_void_p, ctypes.c_void_p(-1).value
    _libc.munmap.argtypes = ctypes.c_void_p, ctypes.c_size_t
    _libc.mmap.argtypes = *_libc.munmap.argtypes, *[ctypes.c_int] * 3, ctypes.c_int64

    def _map(descriptor: int, size: int) -> memoryview:
        address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
        if address == _FAILED:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        content = (ctypes.c_ubyte * size).from_address(address)
        # Other threads may still be reading it while Python exits.
        weakref.finalize(content, _libc.munmap, address, size).atexit = False
        return memoryview(content).toreadonly()


def map_file(path: Path) -> memoryview:
    """Read-only. It stays mapped for as long as any view of it lives."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        return _map(file.fileno(), size) if size else memoryview(b"")
