"""Validation that is common to all formats."""

MAX_COUNT = 500_000_000


class FormatError(Exception):
    """The reason that a file is rejected. `read_shape` prefixes the path."""


def check_declared_count(declared_count: int, available_count: int, item_name: str) -> None:
    """Reject a `declared_count` that is negative, or above `available_count` or `MAX_COUNT`."""
    if declared_count < 0:
        raise FormatError(f"bad header: the number of {item_name} is negative ({declared_count})")
    if declared_count > available_count:
        raise FormatError(
            f"truncated, or its header is wrong: it declares {declared_count:,} {item_name}, "
            f"but the file holds at most {max(available_count, 0):,}"
        )
    check_count_limit(declared_count, item_name)


def check_byte_count(declared_size: int, size: int) -> None:
    if size < declared_size:
        raise FormatError(
            f"truncated: it has {size:,} of the {declared_size:,} bytes that it declares"
        )


def check_count_limit(count: int, item_name: str) -> None:
    if count > MAX_COUNT:
        raise FormatError(f"declares {count:,} {item_name}, and the limit is {MAX_COUNT:,}")


def check_cloud_index(index: int, cloud_count: int) -> None:
    if not 0 <= index < cloud_count:
        contents = "one cloud" if cloud_count == 1 else f"{cloud_count} clouds, numbered from 0"
        raise FormatError(f"has no cloud at index {index}; it holds {contents}")
