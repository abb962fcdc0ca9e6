"""The rdata package's parser and converter, with a short way for columns of text.

rdata makes and converts an object for each string, in 30 microseconds: minutes, for a large registry.
"""

import struct
from typing import Any

import rdata
from rdata.parser._xdr import ParserXDR

_XDR = b"X\n"  # how R's usual format starts
_LONG = 100  # elements. Shorter vectors include those that rdata itself looks into
_HEAD = struct.Struct(">Ii")  # of a string: its flags, whose last byte is its type, and its length


class _Parser(ParserXDR):
    def _parse_vector_value(self, reference_list: Any, bytecode_rep_list: Any = None) -> list[Any]:
        """In a long vector, a missing string becomes None, and one of plain ASCII a str."""
        count, file, values = self.parse_int(), self.file, list[Any]()
        for _ in range(count):
            start = file.tell()
            if count > _LONG:
                flags, length = _HEAD.unpack(file.read(_HEAD.size).ljust(_HEAD.size))
                if flags & 0xFFF == 9 and (text := file.read(max(length, 0))).isascii():
                    values.append(text.decode() if length >= 0 else None)
                    continue
                file.seek(start)
            values.append(self.parse_R_object(reference_list, bytecode_rep_list))
        return values


class Converter(rdata.conversion.SimpleConverter):
    def _convert_next(self, data: Any) -> Any:
        return data if data is None or type(data) is str else super()._convert_next(data)


def parse(data: bytes) -> Any:
    """The object in an unpacked RDS file."""
    if not data.startswith(_XDR):
        return rdata.parser.parse_data(data, extension=".rds").object
    altrep = rdata.parser.DEFAULT_ALTREP_MAP
    parser = _Parser(memoryview(data)[len(_XDR) :], expand_altrep=True, altrep_constructor_dict=altrep)
    parsed = parser.parse_all()
    parser.check_complete()
    return parsed.object
