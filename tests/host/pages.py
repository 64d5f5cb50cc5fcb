"""A report's page and tables, as tests read them."""

import csv
from html.parser import HTMLParser

import numpy as np


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.links, self.figures, self._texts = set(), [], [], []
        self.feed(file.read_text(encoding="utf-8"))
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        self.figures += [dict(attributes)["id"]] if tag == "figure" else []

    def handle_data(self, text):
        self._texts += [text] * (self.lasttag != "style")


def table(folder, name):
    with (folder / f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def column(rows, name):
    return np.array([float(row[name]) for row in rows])
