"""Turns a monitor into HTML. The templates escape everything, so names from the data stay text."""

from __future__ import annotations

import time
from collections import defaultdict
from importlib.metadata import distribution
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
import msgspec
from markupsafe import Markup

from idestream_consumers.reporting import findings, words
from idestream_consumers.reporting.history.regimes import regimes
from idestream_consumers.reporting.history.rolling import rolling_figures
from idestream_consumers.reporting.page import charts

if TYPE_CHECKING:
    from collections.abc import Iterator

    from idestream_consumers.reporting.history.model import ModelHistory
    from idestream_consumers.reporting.history.partition import PartitionHistory
    from idestream_consumers.reporting.monitor import Monitor

HERE = Path(__file__).parent
SCRIPT, STYLE = "text/javascript; charset=utf-8", "text/css; charset=utf-8"
PACE_WINDOW = 3.0  # seconds behind the rate that the page shows


class Asset(NamedTuple):
    file: Path
    content_type: str


ASSETS = {
    "page.css": Asset(HERE / "page.css", STYLE),
    "plotly.js": Asset(
        Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js"))), SCRIPT
    ),
    "charts.js": Asset(HERE / "charts.js", SCRIPT),
    "page.js": Asset(HERE / "page.js", SCRIPT),
}


class Tile(NamedTuple):
    title: str
    value: str
    troubling: bool = False


class Key(NamedTuple):
    """Names a sheet."""

    partition: int
    model: str

    def __str__(self) -> str:
        return f"{self.model}.{self.partition}"


def _json(value: object) -> Markup:
    """JSON for a script element, which no text in it can end."""
    return Markup(msgspec.json.encode(value).decode().replace("<", "\\u003c"))


TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(HERE),
    autoescape=True,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
TEMPLATES.globals |= {"words": words, "findings": findings}
TEMPLATES.filters |= {"json": _json, "name": words.name}


class Page:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._scatters: dict[Key, charts.Scatter] = defaultdict(charts.Scatter)

    def live(self) -> str:
        return self._whole(live=True, sheets={"": Markup(self.sheet(None))}, inline={})

    def sheet(self, wanted: str | None) -> str:
        """The live sheet that has this key, or else the first."""
        template = TEMPLATES.get_template("sheet.html")  # compiled before the pipeline is held up
        with self._monitor.reading():
            keys = self._keys(self._monitor.owned)
            key = next((key for key in keys if str(key) == wanted), keys[0] if keys else None)
            return template.render(self._contents(key, keys, live=True))

    def report(self) -> str:
        template = TEMPLATES.get_template("sheet.html")
        with self._monitor.reading():
            keys = self._keys(set(self._monitor.partitions))
            contents = [self._contents(key, keys, live=False) for key in keys or (None,)]
            sheets = {str(each["key"]): Markup(template.render(each)) for each in contents}
        inline = {name: Markup(asset.file.read_text(encoding="utf-8")) for name, asset in ASSETS.items()}
        return self._whole(live=False, sheets=sheets, inline=inline)

    def _whole(self, **contents: object) -> str:
        return TEMPLATES.get_template("page.html").render(contents, source=self._monitor.source)

    def _keys(self, partitions: set[int]) -> list[Key]:
        return [
            Key(number, name)
            for number in sorted(partitions)
            for name in self._monitor.partitions[number].models
        ]

    def _contents(self, key: Key | None, keys: list[Key], live: bool) -> dict[str, Any]:
        monitor = self._monitor
        common = {"monitor": monitor, "live": live, "key": key, "keys": keys}
        if key is None:
            return common
        partition = monitor.partitions[key.partition]
        model = partition.models[key.model]
        found = regimes(partition, model)
        return common | {
            "partition": partition,
            "model": model,
            "regimes": found,
            "tiles": list(self._tiles(key, partition, model)) if live else [],
            "notes": list(findings.about_records(partition)),
            "charts": {
                "timeline": charts.timeline(partition, model, found),
                "scatter": self._scatters[key].chart(partition, model),
                "grid": charts.grid(partition, model),
                "pace": charts.pace(monitor, live) if partition.takes_records else None,
            },
        }

    def _tiles(self, key: Key, partition: PartitionHistory, model: ModelHistory) -> Iterator[Tile]:
        gauges, rolling = model.snapshot.gauges, rolling_figures(partition, model.name)
        if partition.takes_records:
            yield Tile("Records", f"{partition.records:,}")
            yield Tile("Records a second", f"{self._rate():,.0f}")
            yield Tile("Rejected", f"{partition.rejects.total():,}", troubling=bool(partition.rejects))
        if key.partition in self._monitor.lag:
            yield Tile("Messages waiting", f"{self._monitor.lag[key.partition]:,}")
        if "devices" in gauges:
            yield Tile("Devices", f"{gauges['devices']:,.0f}")
        elif not model.classifies:
            yield Tile(
                "Nodes" if model.snapshot.grids else "Clusters now", f"{len(model.snapshot.clusters):,}"
            )
        if findings.looks_for_drift(partition, model):
            yield Tile("Drifts", f"{model.event_counts['drift']:,}")
        shares = {
            "Recent outliers": rolling.get("outlier_ratio"),
            "Recent purity": rolling.get("purity"),
            "Recent accuracy": gauges.get("accuracy"),
            "Recent confidence": rolling.get("confidence"),
        }
        yield from (Tile(title, words.percent(share)) for title, share in shares.items() if share is not None)

    def _rate(self) -> float:
        monitor, now = self._monitor, time.monotonic()
        earlier = (pace for pace in reversed(monitor.paces) if now - pace[0] >= PACE_WINDOW)
        moment, records = next(earlier, monitor.paces[0])
        return (monitor.records - records) / (now - moment)
