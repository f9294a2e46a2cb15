"""The report, offline and on paper."""

import base64
import io

import numpy as np
import pypdfium2

from tests.consumers.scripted import drift, groups, watched

A4 = {"paperWidth": 8.27, "paperHeight": 11.69}  # inches


def printed(tab):
    """With the browser's defaults, which leave backgrounds out."""
    return pypdfium2.PdfDocument(io.BytesIO(base64.b64decode(tab.command("Page.printToPDF", **A4)["data"])))


def words(paper):
    return " ".join(" ".join(page.get_textpage().get_text_bounded() for page in paper).split())


def test_the_report_opens_offline_with_every_model(tab, three_models):
    tab.open_report(three_models)
    assert {"evidence", "shares", "feature", "scatter"} <= set(tab.drawn())
    tab.click("nav a[href='#som.0']")
    tab.until(lambda: "grid" in tab.drawn())
    assert tab.run("return performance.getEntriesByType('resource').length") == 0


def test_paper_has_every_tab(tab, three_models):
    tab.open_report(three_models)
    text = words(printed(tab))
    assert (text.count("Cluster shares over time"), text.count("Nodes of the map")) == (2, 1)
    assert tab.texts(".printed") == []


def test_paper_has_the_folded_lists_whole_charts_and_a_key_in_colour(tab):
    tab.open_report(watched(groups(*range(12), each=250), [drift(row, 2) for row in range(300, 3000, 200)]))
    colour = tab.each("#shares .key i", "getComputedStyle(e).backgroundColor")[-1]
    paper = printed(tab)
    assert words(paper).count("until a later change") == 13
    assert all(f"to row {250 * id_ + 249:,}" in words(paper) for id_ in range(12))
    pixels = paper[0].render(scale=2, rev_byteorder=True).to_numpy()[..., :3].astype(int)
    inked = (abs(pixels - [int(part) for part in colour[4:-1].split(",")]) <= 2).all(axis=2)
    band, key = np.flatnonzero(inked.sum(axis=0) > 100), np.flatnonzero(inked.any(axis=1))[-1]
    assert len(band) > pixels.shape[1] / 20, "the last cluster's band is cut off"
    assert 0 < inked[key - 3].sum() < 20, "the key below it has no colour"
