"""Arrow's values as Python's. One that Python cannot hold exactly becomes its text."""

from contextlib import suppress
from typing import Any

# Arrow's own errors are of these kinds too.
_UNFIT = (ValueError, OverflowError, LookupError, NotImplementedError)


def python_values(column: Any) -> list[Any]:
    with suppress(*_UNFIT):
        # Arrow gives nanoseconds only through pandas, and else drops or refuses them.
        if "[ns" not in str((column := _in_microseconds(column)).type):
            return list(column.to_pylist())
    return list(map(_value, column))


def _value(scalar: Any) -> Any:
    from pyarrow import types

    kind = scalar.type
    if not scalar.is_valid:
        return None
    if types.is_struct(kind):
        return {name: _value(part) for name, part in scalar.items()}
    if types.is_map(kind):
        return [(_value(pair[0]), _value(pair[1])) for pair in scalar.values]
    if types.is_nested(kind):
        return python_values(scalar.values)
    if types.is_dictionary(kind):
        return _value(scalar.value)
    with suppress(*_UNFIT):
        return _in_microseconds(scalar).as_py()
    if types.is_duration(kind):
        return f"{scalar.value} {kind.unit}"
    # What is left is a time, or text that is not UTF-8.
    return scalar.cast("string" if types.is_temporal(kind) else "large_binary").as_py()


def _in_microseconds(values: Any) -> Any:
    """Raises if that would lose a digit."""
    import pyarrow

    if getattr(kind := values.type, "unit", None) != "ns":
        return values
    if pyarrow.types.is_timestamp(kind):
        return values.cast(pyarrow.timestamp("us", kind.tz))
    return values.cast(str(kind).replace("[ns]", "[us]"))
