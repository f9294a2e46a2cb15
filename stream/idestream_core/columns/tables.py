"""The column rules for a caller that has whole tables and takes its own samples, as the estimators do."""

from __future__ import annotations

import pyarrow as pa

from idestream_core.arrays import Floats
from idestream_core.columns.choice import Choice, by_column, choose
from idestream_core.columns.fields import Fields
from idestream_core.columns.review import LEAST_SHARE, UNJUDGED, ColumnReview
from idestream_core.columns.rules import Rules, vector_length
from idestream_core.data.records import MAX_FIELDS
from idestream_core.settings import Settings


def choose_from(table: pa.Table, earlier: Choice | None, settings: Settings) -> Choice:
    """Choose from a sample, or review an earlier choice on it. That updates `earlier.reviews` in place.

    >>> table = pa.table({"id": [1, 2, 3, 4], "heat": [5.5, 9, 3, 7], "site": ["a", "b", "a", "b"]})
    >>> choice = choose_from(table, None, Settings())
    >>> choice.features, choice.left_out
    (('heat', 'site'), {'id': 'id'})
    """
    rules = Rules.of(settings)
    fields = Fields(table, table.num_rows, earlier, rules)
    rules.declared, records = fields.declared_categories(), fields.records()
    if earlier is None:
        choice = choose(records, list(fields.places), rules)
        choice.left_out |= {name: why for name in table.schema.names if (why := rules.withheld(name))}
        return choice
    known = {*earlier.columns, *earlier.left_out}
    choice, own_columns = earlier, earlier.measured or earlier.columns
    columns = by_column(cells for cells in records if rules.named or not cells.keys().isdisjoint(own_columns))
    by_neighbours = rules.roles_by_neighbours({*known, *columns})
    for name, cells in columns.items():
        if name not in known and len(known) < MAX_FIELDS:
            choice.reviews.setdefault(name, ColumnReview())
        review = choice.reviews.get(name)
        if not review or review.is_settled or (len(cells) < LEAST_SHARE * len(records) and not rules.named):
            continue
        if review.role in UNJUDGED and name in by_neighbours:
            review.begin(name, by_neighbours[name], cells, rules)
        else:
            review.judge(name, cells, rules)
        choice = choice.with_role(name, review.role, vector_length(cells))
    return choice


def encode(choice: Choice, table: pa.Table, learn: bool) -> Floats:
    """A row of features for each record. With `learn`, a category's new values get codes."""
    return Fields(table, table.num_rows, choice, Rules(missing=choice.missing)).matrix(choice, learn)[0]
