"""Turns a monitor into HTML. The templates escape everything, so names from the data stay text."""

from __future__ import annotations

import time
from collections import defaultdict
from importlib.metadata import distribution
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

import jinja2
import msgspec
from markupsafe import Markup

from idestream_consumers.reporting import findings, words
from idestream_consumers.reporting.history.rolling import PRESENT
from idestream_consumers.reporting.page.charts import BANDS
from idestream_consumers.reporting.page.scatter import Scatter
from idestream_consumers.reporting.page.sheet import Asked, Key, Sheet

if TYPE_CHECKING:
    from collections.abc import Collection

    from idestream_consumers.reporting.monitor import Monitor

HERE = Path(__file__).parent
SCRIPT, STYLE = "text/javascript; charset=utf-8", "text/css; charset=utf-8"
PACE_WINDOW = 3.0  # seconds behind the rate that the page shows
REPORT_SHEETS = 200  # with more, the least troubled devices have none
FINAL_SHEETS = 40  # that an open page is given when the run ends, which waits for that
SAVED_VALUES = 600_000  # of features, in all those sheets together: about 3 MB


class Asset(NamedTuple):
    file: Path
    content_type: str


ASSETS = {
    "page.css": Asset(HERE / "page.css", STYLE),
    "plotly.js": Asset(
        Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js"))), SCRIPT
    ),
    "charts.js": Asset(HERE / "charts.js", SCRIPT),
    "sheets.js": Asset(HERE / "sheets.js", SCRIPT),
    "live.js": Asset(HERE / "live.js", SCRIPT),
}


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
TEMPLATES.globals |= {"words": words, "findings": findings, "PRESENT": PRESENT, "BANDS": BANDS}
TEMPLATES.filters |= {"json": _json, "name": words.name, "percent": words.percent, "count": "{:,}".format}


class Page:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._scatters: dict[tuple[int, str], Scatter] = defaultdict(Scatter)

    def live(self, run: str) -> str:
        """`run` tells this run from the next one at the same address."""
        return self._whole(run=run, first=Markup(self.sheet(None, Asked())), saved="", inline=None)

    def sheet(self, wanted: str | None, asked: Asked) -> str:
        """The live sheet that has this key, or else the first."""
        template = TEMPLATES.get_template("sheet.html")  # compiled before the pipeline is held up
        with self._monitor.reading():
            keys = self._keys(self._monitor.owned)
            return self._render(template, self._find(wanted, keys), keys, asked)

    def final(self, wanted: str | None) -> str:
        """Complete sheets, with which a page that shows this one stays of use when the server has gone."""
        return self._saved(wanted, FINAL_SHEETS)

    def report(self) -> str:
        inline = {name: Markup(asset.file.read_text(encoding="utf-8")) for name, asset in ASSETS.items()}
        return self._whole(run=None, first="", saved=Markup(self._saved(None, REPORT_SHEETS)), inline=inline)

    def _whole(self, **contents: object) -> str:
        return TEMPLATES.get_template("page.html").render(contents, source=self._monitor.source)

    def _saved(self, wanted: str | None, most: int) -> str:
        template, partitions = TEMPLATES.get_template("sheet.html"), self._monitor.partitions
        with self._monitor.reading():
            keys = self._keys(partitions)
            devices = [
                (rank, key._replace(device=line.name))
                for key in keys
                if (partition := partitions[key.partition]).by_device
                for rank, line in enumerate(findings.devices(partition, partition.models[key.model])[:most])
            ]
            devices.sort(key=lambda pair: pair[0])
            ranked = dict.fromkeys([self._find(wanted, keys), *keys, *(key for _, key in devices)])
            saved = list(ranked)[:most]
            keys = [key for key in keys if key in saved]
            return Markup().join(
                Markup('<template data-key="{}">{}</template>').format(
                    key, Markup(self._render(template, key, keys, None, saved))
                )
                for key in saved
            )

    def _keys(self, partitions: Collection[int]) -> list[Key]:
        histories = self._monitor.partitions
        return [Key(number, name) for number in sorted(partitions) for name in histories[number].models]

    def _find(self, wanted: str | None, keys: list[Key]) -> Key | None:
        whole, _, device = (wanted or "").partition("/")
        key = next((key for key in keys if str(key) == whole), keys[0] if keys else None)
        if key and unquote(device) in self._monitor.partitions[key.partition].devices.slots.of:
            return key._replace(device=unquote(device))
        return key

    def _render(
        self,
        template: jinja2.Template,
        key: Key | None,
        keys: list[Key],
        asked: Asked | None,
        saved: Collection[Key | None] = (),
    ) -> str:
        monitor, room = self._monitor, SAVED_VALUES // max(len(saved), 1)
        sheet = key and Sheet(monitor, key, self._scatters[key.partition, key.model], asked, room)
        live, rate = asked is not None, self._rate()
        return template.render(
            monitor=monitor, sheet=sheet, keys=keys, saved=set(saved), live=live, rate=rate
        )

    def _rate(self) -> float:
        monitor, now = self._monitor, time.monotonic()
        earlier = (pace for pace in reversed(monitor.paces) if now - pace[0] >= PACE_WINDOW)
        moment, records = next(earlier, monitor.paces[0])
        return (monitor.records - records) / (now - moment)
