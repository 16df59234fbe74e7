"""The zip archives that `torch.save` and `numpy.savez` write, or any tool that packs them again."""

from __future__ import annotations

import struct
import zipfile
import zlib

from ..._errors import CorruptError, UnsupportedError
from .source import Extent, Source

_BLOCK = 1 << 20
_END = struct.Struct("<8s4xIIH")  # Its mark, the directory's size and offset, a comment's size.
_END_MARK = b"PK\5\6\0\0\0\0"
_ZIP64_END_SIZE = 76
_LOCAL_HEADER = struct.Struct("<26xHH")  # The sizes of a name and an extra field.


def trailing_data(what: str, end: int, size: int) -> UnsupportedError:
    return UnsupportedError(
        f"{size - end} more bytes follow {what} at offset {end}, as when several saves go into "
        "one file, and converting would drop them: save each to a file of its own"
    )


def _end_of_first_archive(source: Source) -> int | None:
    for start in range(0, source.size, _BLOCK):
        block, at = source.read(start, _BLOCK + _END.size), -1
        while 0 <= (at := block.find(_END_MARK, at + 1)) <= len(block) - _END.size:
            _, size, offset, comment = _END.unpack_from(block, at)
            if offset == 0xFFFFFFFF or start + at - offset - size in (0, _ZIP64_END_SIZE):
                return int(start + at + _END.size + comment)
    return None


class _Compressed(Extent):
    can_seek = False

    def __init__(self, source: Source, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> None:
        super().__init__(source, 0, entry.file_size)
        self._archive, self._entry = archive, entry

    def read(self, offset: int, size: int) -> bytes:
        with self._archive.open(self._entry) as member:
            member.seek(offset)
            return member.read(size)


class Archive:
    """A file that is one zip archive and nothing else, in which no name is repeated."""

    def __init__(self, source: Source) -> None:
        self.source = source
        try:
            self._zip = zipfile.ZipFile(source.file)
        except zipfile.BadZipFile as error:
            self._refuse_trailing_data()
            raise CorruptError(f"the zip archive is cut off or damaged: {error}") from None
        entries = self._zip.infolist()
        # `zipfile` reads the last archive of a file, and passes over what is around it.
        end = source.size - _END.size - len(self._zip.comment)
        start = min((entry.header_offset for entry in entries), default=end)
        if start != 0 or source.read(end, 4) != _END_MARK[:4]:
            self._refuse_trailing_data()
            raise CorruptError("the zip archive's directory does not account for the whole file")
        self.entries: dict[str, zipfile.ZipInfo] = {}
        for entry in entries:
            if self.entries.setdefault(entry.filename, entry) is not entry:
                raise UnsupportedError(f"the archive has two members named {entry.filename!r}")
        # PyTorch can be told to write no checksums.
        self.has_checksums = any(entry.CRC for entry in entries)

    def _refuse_trailing_data(self) -> None:
        end = _end_of_first_archive(self.source)
        if end is not None and end < self.source.size:
            raise trailing_data("the zip archive", end, self.source.size)

    def member(self, name: str) -> Extent:
        """The member's bytes, once they are seen to match their checksum."""
        entry = self.entries[name]
        if entry.flag_bits & 1:
            raise UnsupportedError(f"the member {name!r} is encrypted")
        if entry.compress_type != zipfile.ZIP_STORED:
            return self._compressed(entry)
        self._zip.open(entry).close()  # It checks the member's own header against the directory.
        header = self.source.read(entry.header_offset, _LOCAL_HEADER.size)
        start = entry.header_offset + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(header))
        if start + entry.file_size > self.source.size:
            raise CorruptError(f"the header of the member {name!r} is damaged")
        extent = Extent(self.source, start, entry.file_size)
        if self.has_checksums:
            checksum = 0
            for offset in range(0, extent.size, _BLOCK):
                checksum = zlib.crc32(extent.read(offset, _BLOCK), checksum)
            if checksum != entry.CRC:
                raise CorruptError(f"the member {name!r} does not match its checksum")
        return extent

    def _compressed(self, entry: zipfile.ZipInfo) -> Extent:
        try:
            with self._zip.open(entry) as member:
                while member.read(_BLOCK):
                    pass
        except NotImplementedError as error:
            raise UnsupportedError(f"cannot unpack {entry.filename!r}: {error}") from None
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise CorruptError(f"the member {entry.filename!r} is damaged: {error}") from None
        return _Compressed(self.source, self._zip, entry)
