"""Reads a list of transposes, such as the 57 of the TTC benchmark."""

import json
from pathlib import Path

from ..cases import Case, dense


def read_transposes(path: Path) -> list[Case]:
    """The file holds `{"dtype": ..., "cases": [{"shape": ..., "axes": ...}, ...]}`."""
    listing = json.loads(path.read_text())
    return [
        dense(path.stem, listing["dtype"], entry["shape"]).permuted(entry["axes"])
        for entry in listing["cases"]
    ]
