"""`python -m deploy.grafana.build` writes the dashboards' JSON, which is committed."""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana.clusters import clusters
from deploy.grafana.health import health

FOLDER = Path(__file__).with_name("dashboards")


def files() -> dict[Path, str]:
    texts = {}
    for make in (clusters, health):
        board = make().build()
        for number, panel in enumerate(board.panels or [], start=1):
            panel.id_val = number
        for link in board.links or []:
            link.placement = None  # type: ignore[assignment]  # the SDK would hide it in a menu
        texts[FOLDER / f"{make.__name__}.json"] = JSONEncoder(sort_keys=True, indent=2).encode(board) + "\n"
    return texts


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
