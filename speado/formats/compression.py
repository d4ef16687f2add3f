"""Compressed files, which are told by their first bytes."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from speado.errors import SpeadoError
from speado.formats.limits import check_size


class Compression(NamedTuple):
    name: str
    magic: re.Pattern[bytes]
    open: Callable[[io.BytesIO], Any]
    compress: Callable[[bytes], bytes]

    def decompress(self, content: bytes) -> bytes:
        stream, output = self.open(io.BytesIO(content)), io.BytesIO()
        try:
            while block := stream.read(1 << 24):
                output.write(block)
                check_size(output.tell(), "unpacked, it")
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise SpeadoError(f"it is damaged or cut short ({self.name}: {error}): fetch it again") from None
        return output.getvalue()


def _open_zstd(file: io.BytesIO) -> Any:
    import pyarrow as pa

    return pa.input_stream(file, compression="zstd")


def _compress_zstd(content: bytes) -> bytes:
    import pyarrow as pa

    return pa.compress(content, "zstd", asbytes=True)


COMPRESSIONS = {
    ".gz": Compression("gzip", re.compile(b"\x1f\x8b"), gzip.open, partial(gzip.compress, compresslevel=1, mtime=0)),
    ".bz2": Compression("bzip2", re.compile(b"BZh[1-9](1AY|\x17rE)"), bz2.open, bz2.compress),
    ".xz": Compression("xz", re.compile(b"\xfd7zXZ\x00"), lzma.open, partial(lzma.compress, preset=1)),
    ".zst": Compression("zstd", re.compile(b"\\(\xb5/\xfd"), _open_zstd, _compress_zstd),
}


def compression_of(content: bytes) -> Compression | None:
    return next((kind for kind in COMPRESSIONS.values() if kind.magic.match(content)), None)


def unpacked(content: bytes) -> bytes:
    compression = compression_of(content)
    return compression.decompress(content) if compression else content
