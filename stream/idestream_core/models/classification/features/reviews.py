"""From a table to reviews: the text of the chosen columns, and the product."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from idestream_core.data.batch import Fault
from idestream_core.data.cells import text_of
from idestream_core.data.names import find_column
from idestream_core.models.base import Encoded
from idestream_core.models.classification.features.files import cells

if TYPE_CHECKING:
    import pyarrow as pa

MAX_TEXT = 20_000  # characters read of a review, which is all that Amazon lets one have
USUAL_COLUMNS = ("summary", "title", "reviewText", "review", "text", "body", "comment")


class Review(NamedTuple):
    text: str
    product: str


class ReviewEncoder:
    passed: tuple[str, ...] = ("name",)

    def __init__(self, columns: tuple[str, ...], product_columns: tuple[str, ...]) -> None:
        self.columns, self.product_columns = columns or USUAL_COLUMNS, product_columns

    def encode(self, table: pa.Table) -> Encoded:
        texts, products = _joined(table, self.columns), _joined(table, self.product_columns)
        hint = "; name its columns with --features" if self.columns is USUAL_COLUMNS else ""
        fault = Fault("no_text", f"there is no text in {', '.join(self.columns)}{hint}")
        reviews = map(Review, (text[:MAX_TEXT] for text in texts), products)
        return Encoded(
            np.fromiter(reviews, object, len(texts)),
            {index: fault for index, text in enumerate(texts) if not text},
        )


def _joined(table: pa.Table, names: tuple[str, ...]) -> list[str]:
    """Each record's values in those of the columns that exist, as lines of one text."""
    columns = [map(text_of, cells(table, name)) for name in names if find_column(table.column_names, name)]
    rows = zip(*columns, strict=True) if columns else [()] * table.num_rows
    return ["\n".join([cell for cell in row if cell is not None]).strip() for row in rows]
