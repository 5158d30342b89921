"""Image messages as DDS and bags carry them, in CDR. ROS would copy a frame twice to read it."""

import struct

from geoexplorer_ros.camera.encodings import decode, decompress
from geoexplorer_ros.errors import InputError
from geoexplorer_ros.pictures import Picture


class SerialisedImage:
    """A sensor_msgs/Image or CompressedImage. Only its header is read until it is decoded."""

    def __init__(self, content: bytes, compressed: bool) -> None:
        self._body, self._compressed, self._at = memoryview(content)[4:], compressed, 0
        self._order = "<" if content[1:2] == b"\1" else ">"
        self.stamp_ns = self._number("i") * 10**9 + self._number("I")
        self.frame_id, self._after_header = self._text(), self._at

    def decode(self) -> Picture:
        self._at = self._after_header
        if self._compressed:
            self._text()  # the format, which the data tells too
            return decompress(self._bytes())
        height, width, encoding = self._number("I"), self._number("I"), self._text()
        big_endian, step = bool(self._number("B")), self._number("I")
        return decode(self._bytes(), encoding, width, height, step, big_endian)

    def _number(self, code: str) -> int:
        size = struct.calcsize(code)
        self._at += -self._at % size + size  # each number is aligned to its own size
        if self._at > len(self._body):
            raise InputError("an image message is cut short; check its publisher")
        return struct.unpack_from(self._order + code, self._body, self._at - size)[0]

    def _bytes(self) -> memoryview:
        length = self._number("I")
        self._at += length
        return self._body[self._at - length : self._at]

    def _text(self) -> str:
        return bytes(self._bytes()[:-1]).decode(errors="replace")
