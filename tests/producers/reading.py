"""Reads a source to plain Python values."""

from contextlib import suppress

from idestream_producers.sources import SourceOptions, open_source


def batches(source, **options):
    return list(open_source(str(source), SourceOptions(**options)).batches())


def rows(source, **options):
    """Each record as a dict of numbers, text and None; or as (line, reason) if it is at fault."""
    found = []
    for batch in batches(source, **options):
        cells = batch.table.to_pylist() or [{}] * batch.size
        for index, record in enumerate(cells):
            if index in batch.faults:
                found.append((batch.positions[index], batch.faults[index].reason))
            else:
                found.append({name: _value(cell) for name, cell in record.items()})
    return found


def _value(cell):
    if cell in ("", "?", "NA", "null"):
        return None
    with suppress(TypeError, ValueError):
        return float(cell)
    return cell
