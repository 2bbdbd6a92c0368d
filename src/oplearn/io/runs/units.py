"""Compares the units that the files of one source state for their coordinates and times."""

from collections.abc import Collection, Sequence

from oplearn.base.errors import OplearnError
from oplearn.data.units import LENGTHS, TIMES, same_unit, unit_symbol
from oplearn.io.dimensions import named_label
from oplearn.io.reading import Reading


def check_coordinate_units(readings: Sequence[Reading]) -> None:
    """Refuse files that give one coordinate in different units."""
    first: dict[str, tuple[str, str]] = {}
    for reading in readings:
        for name, unit in _stated(reading).items():
            first_unit, place = first.setdefault(name, (unit, reading.place))
            if not same_unit(unit, first_unit):
                raise OplearnError(
                    f"The coordinate {name!r} is in {unit!r} in {reading.place}, but in "
                    f"{first_unit!r} in {place}. Save all files with one unit."
                )


def refuse_other_time_units(
    histories: Sequence[Reading], frames: Sequence[Reading], wanted: Collection[str]
) -> None:
    """Give an error to each history whose times have another unit than the runs' other times.

    Those are the times of the `frames`, or else of the first history that is `wanted`.
    """
    used = [table for table in histories if table.data_fields().keys() & wanted]
    if not (first := next(filter(_time_unit, [*frames, *used]), None)):
        return
    first_unit = _time_unit(first)
    for table in histories:
        if (unit := _time_unit(table)) and not same_unit(unit, first_unit):
            for name in table.data_fields():
                del table.fields[name]
                table.errors[name] = (
                    f"The times of {name!r} are in {unit!r} in {table.place}, but those of "
                    f"{first.place} are in {first_unit!r}. Save all times in one unit."
                )


def known_time_unit(reading: Reading) -> str:
    """Return the symbol of the unit of a reading's times, such as "h", if that is a usual one."""
    symbol = unit_symbol(_time_unit(reading))
    return symbol if symbol in TIMES else ""


def known_length_unit(reading: Reading) -> str:
    """Return the symbol of the unit of a reading's first coordinate in space, if a usual one."""
    labels = reading.dimensions.labels if reading.dimensions else {}
    for name, unit in sorted(_stated(reading).items()):
        if name == reading.points or (labels.get(name) or named_label(name)) in ("x", "y", "z"):
            return unit_symbol(unit) if unit_symbol(unit) in LENGTHS else ""
    return ""


def _stated(reading: Reading) -> dict[str, str]:
    """Return the unit of each coordinate that has one, without the date from which times count."""
    units = {name: entry.unit for name, entry in reading.fields.items() if entry.not_data}
    units |= reading.coordinate_units
    return {name: unit.partition(" since ")[0] for name, unit in units.items() if unit}


def _time_unit(reading: Reading) -> str:
    labels = reading.dimensions.labels if reading.dimensions else {}
    units = _stated(reading)
    return next((units[k] for k in units if (labels.get(k) or named_label(k)) == "t"), "")
