"""TFRecord files of `tf.train.Example`s with byte features, without loading TensorFlow."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import google_crc32c
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory, text_format

# The part of `tf.train.Example` that holds bytes. On the wire, a map is a list of entries.
_SCHEMA = """
    name: "example.proto"
    message_type { name: "BytesList"
        field { name: "value" number: 1 type: TYPE_BYTES label: LABEL_REPEATED } }
    message_type { name: "Feature"
        field { name: "bytes_list" number: 1 type_name: "BytesList" } }
    message_type { name: "Entry"
        field { name: "key" number: 1 type: TYPE_STRING }
        field { name: "value" number: 2 type_name: "Feature" } }
    message_type { name: "Features"
        field { name: "feature" number: 1 type_name: "Entry" label: LABEL_REPEATED } }
    message_type { name: "Example"
        field { name: "features" number: 1 type_name: "Features" } }
"""
_POOL = descriptor_pool.DescriptorPool()
_POOL.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
_Example: Any = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("Example"))

_LENGTH = struct.Struct("<Q")
_CRC = struct.Struct("<I")
MAX_EXAMPLE_BYTES = 2**31 - 2**20  # A protocol buffer ends at 2 GiB; the margin is for the keys.


def serialize_example(features: Mapping[str, Sequence[bytes]]) -> bytes:
    """The `tf.train.Example` with these features. Equal features give equal bytes."""
    size = sum(len(value) + 8 for values in features.values() for value in values)
    if size > MAX_EXAMPLE_BYTES:
        raise ValueError(f"it takes {size:,} bytes, and a record holds at most 2 GiB")
    example = _Example()
    for key, values in features.items():
        example.features.feature.add(key=key).value.bytes_list.value.extend(values)
    return bytes(example.SerializeToString())


def parse_example(data: bytes) -> dict[str, list[bytes]]:
    """The inverse of `serialize_example`."""
    try:
        entries = _Example.FromString(data).features.feature
    except message.DecodeError as error:
        raise ValueError("a record is not a tf.train.Example") from error
    return {entry.key: list(entry.value.bytes_list.value) for entry in entries}


def frame(data: bytes) -> bytes:
    """One record as it stands in a file: the length, the data, and a checksum after each."""
    length = _LENGTH.pack(len(data))
    return b"".join([length, _checksum(length), data, _checksum(data)])


def read_record(file: BinaryIO) -> bytes:
    """The data of the record at the file's position."""
    [length] = _LENGTH.unpack(_read_checked(file, _LENGTH.size))
    return _read_checked(file, length)


def _read_checked(file: BinaryIO, size: int) -> bytes:
    data = file.read(size)
    if file.read(_CRC.size) != _checksum(data):
        raise ValueError("a record does not match its checksum")
    return data


def _checksum(data: bytes) -> bytes:
    """TFRecord's masked CRC-32C: rotated right by 15 bits, plus a constant."""
    crc = google_crc32c.value(data)
    return _CRC.pack(((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
