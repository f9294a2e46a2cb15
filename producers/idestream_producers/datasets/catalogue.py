"""The public data sets that can be named in place of a file."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from idestream_core.errors import UserError
from idestream_producers.base import Source, SourceOptions

if TYPE_CHECKING:
    import pyarrow as pa

    from idestream_core.data.batch import Batch

# The 41 fields of a connection record; those with a star are symbolic, and no features here.
KDD_FIELDS = """duration *protocol_type *service *flag src_bytes dst_bytes *land wrong_fragment urgent hot
num_failed_logins *logged_in num_compromised root_shell su_attempted num_root num_file_creations num_shells
num_access_files num_outbound_cmds *is_host_login *is_guest_login count srv_count serror_rate srv_serror_rate
rerror_rate srv_rerror_rate same_srv_rate diff_srv_rate srv_diff_host_rate dst_host_count dst_host_srv_count
dst_host_same_srv_rate dst_host_diff_srv_rate dst_host_same_src_port_rate dst_host_srv_diff_host_rate
dst_host_serror_rate dst_host_srv_serror_rate dst_host_rerror_rate dst_host_srv_rerror_rate"""
COVERTYPE_FIELDS = """Elevation Aspect Slope Horizontal_Distance_To_Hydrology Vertical_Distance_To_Hydrology
Horizontal_Distance_To_Roadways Hillshade_9am Hillshade_Noon Hillshade_3pm
Horizontal_Distance_To_Fire_Points"""


def _labelled(fields: str, table: pa.Table) -> pa.Table:
    """Name the leading columns, and take the last for the label."""
    import pyarrow as pa

    columns = {name: table.column(at) for at, name in enumerate(fields.split()) if not name.startswith("*")}
    return pa.table({**columns, "label": table.column(table.num_columns - 1).cast(pa.string())})


def _timed(fields: tuple[str, ...], time_format: str, others: tuple[str, ...], table: pa.Table) -> pa.Table:
    """Put one `time` column in place of the fields that tell the time, and drop the `others`."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from idestream_core.data.columnar import from_texts

    parts = [table[field].cast(pa.string()) for field in fields]
    time = pc.strptime(pc.binary_join_element_wise(*parts, from_texts([" "])[0]), time_format, "s")
    return table.drop_columns([*fields, *others]).add_column(0, "time", time)


@dataclass(frozen=True)
class DataSet:
    name: str
    about: str
    records: int
    features: int
    credit: str
    licence: str
    files: tuple[str, ...]  # what it may be called on disk; a download gets the first name
    urls: tuple[str, ...]  # the publisher's first, then mirrors
    sha256: str  # of the table itself, however it is packed
    select: Callable[[pa.Table], pa.Table]
    header: bool = False
    time: tuple[str, ...] = ()

    def find(self) -> Path | None:
        folders = [Path(given).expanduser()] if (given := os.environ.get("IDESTREAM_DATA")) else []
        places = (folder / file for folder in [*folders, download_folder()] for file in self.files)
        return next((place for place in places if place.is_file()), None)

    def open(self) -> Source:
        """Download it first, if it is not here yet."""
        path = self.find()
        if path is None:
            from idestream_producers.datasets.download import download

            path = download(self.name, self.urls, self.sha256, download_folder() / self.files[0])
        return Source(self.name, partial(self._read, path), self.records, (path,), self.time)

    def _read(self, path: Path) -> Iterator[Batch]:
        import pyarrow as pa

        from idestream_producers.readers import read_stream

        with path.open("rb") as file:
            for batch in read_stream(file, str(path), SourceOptions(header=self.header)):
                try:
                    yield replace(batch, table=self.select(batch.table))
                except (LookupError, pa.ArrowInvalid) as error:
                    raise UserError(f"{path} does not hold the data set {self.name}: {error}") from error


def download_folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("idestream") / "data"


_UCI = "UCI Machine Learning Repository"
_CATALOGUE = (
    DataSet(
        name="kdd99",
        about="network connections, labelled by attack",
        records=494_021,
        features=34,
        credit=f"S. Stolfo, W. Fan, W. Lee, A. Prodromidis and P. Chan, KDD Cup 1999 Data, {_UCI}",
        licence="CC BY 4.0",
        files=("kddcup.data_10_percent.gz", "kddcup.data_10_percent"),
        urls=(
            "https://kdd.ics.uci.edu/databases/kddcup99/kddcup.data_10_percent.gz",
            "https://ndownloader.figshare.com/files/5976042",
        ),
        sha256="f8c8267ebcd9c0ed1fd7d6277fe5bfff8732e9b7db8e61b873542b2a534b6f9a",
        select=partial(_labelled, KDD_FIELDS),
    ),
    DataSet(
        name="covertype",
        about="forest cells, labelled by tree cover",
        records=581_012,
        features=10,
        credit=f"J. Blackard, Covertype, {_UCI}",
        licence="CC BY 4.0",
        files=("covtype.data.gz", "covtype.data", "covertype.zip"),
        urls=(
            "https://archive.ics.uci.edu/static/public/31/covertype.zip",
            "https://ndownloader.figshare.com/files/5976039",
        ),
        sha256="0a9371cef7c964b5475d6053cc3e0894a5aa6f65ad1ed3ecb01c45aa96217945",
        select=partial(_labelled, COVERTYPE_FIELDS),
    ),
    DataSet(
        name="power",
        about="a household's electricity, each minute",
        records=2_075_259,
        features=7,
        credit=f"G. Hebrail and A. Berard, Individual Household Electric Power Consumption, {_UCI}",
        licence="CC BY 4.0",
        files=("household_power_consumption.zip", "household_power_consumption.txt"),
        urls=(
            "https://archive.ics.uci.edu/static/public/235/individual+household+electric+power+consumption.zip",
        ),
        sha256="4259c9d7ece5dbee9ab8d53682baac68d791c864f0f64a52b4043cb3b90894b7",
        select=partial(_timed, ("Date", "Time"), "%d/%m/%Y %H:%M:%S", ()),
        header=True,
        time=("time",),
    ),
    DataSet(
        name="weather-prediction",
        about="daily weather at 18 European stations",
        records=3_654,
        features=163,
        credit="F. Huber, D. van Kuppevelt, P. Steinbach, C. Sauze, Y. Liu and B. Weel, Will the sun shine?, "
        "with observations from ECA&D (A.M.G. Klein Tank and coauthors)",
        licence="MIT",
        files=("weather_prediction_dataset.csv", "weather_prediction_dataset.csv.gz"),
        urls=(
            "https://raw.githubusercontent.com/florian-huber/weather_prediction_dataset/"
            "83d70ee054d538ec3700948367b921c0f6a08874/dataset/weather_prediction_dataset.csv",
        ),
        sha256="6d5bf0b2cc53292603e710f2562f0296f9b1bd6782ecdfd70e3d6df07c358363",
        select=partial(_timed, ("DATE",), "%Y%m%d", ("MONTH",)),
        header=True,
        time=("time",),
    ),
)
DATA_SETS = {data_set.name: data_set for data_set in _CATALOGUE}
