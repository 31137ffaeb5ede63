"""A figure: a Vega-Lite specification, and its data apart from it.

Text from the data only ever appears as a value or a title, never as a field's name or in an expression.
"""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kgml.base.errors import unknown
from kgml.base.files import writing_file
from kgml.publish.figures.style import CONFIG, KOREAN_FONTS, LATIN_FONTS, Spec

FORMATS = ("png", "svg", "pdf")
# Pixels of a PNG to each point: 288 dots per inch.
PNG_SCALE = 3


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows as JSON values, with six digits of each column's largest number."""
    largest = table.select_dtypes("float").replace([np.inf, -np.inf], np.nan).abs().max()
    digits = {name: 5 - int(np.floor(np.log10(size))) for name, size in largest.items() if size > 0}
    return json.loads(table.round(digits).to_json(orient="records", double_precision=15))


@dataclass(frozen=True, eq=False, repr=False)
class Figure:
    """It shows in a notebook, and `save` writes it as PNG, SVG or PDF."""

    title: str
    caption: str
    spec: Spec
    table: pd.DataFrame
    """What is drawn: the dataset "rows" of `spec`."""
    shapes: Callable[[], list[Spec]] | None = None
    """For a map, gives the dataset "shapes". The page has its own copy."""
    extra: Mapping[str, list[Spec]] = field(default_factory=dict)
    """Further datasets."""

    def __repr__(self) -> str:
        return f"<Figure {self.title!r}>"

    def _repr_mimebundle_(self, **_: object) -> tuple[Spec, Spec]:
        image = self.image("png")
        # Bytes 16 to 20 of a PNG are its width.
        return {"image/png": image}, {"image/png": {"width": int.from_bytes(image[16:20]) // PNG_SCALE}}

    def bare(self) -> Spec:
        """The specification with its own data, and no title, style or shapes."""
        return {
            "data": {"name": "rows"},
            **self.spec,
            "datasets": {"rows": records(self.table), **self.extra},
        }

    def to_dict(self) -> Spec:
        """The whole Vega-Lite specification."""
        spec = {**self.bare(), "title": self.title}
        # The converter takes the first font of the list that exists, and for a letter that this lacks, any font.
        korean = re.search("[가-힣]", json.dumps(spec, ensure_ascii=False))
        if self.shapes:
            spec["datasets"]["shapes"] = self.shapes()
        return {
            **spec,
            "config": CONFIG | {"font": f"{KOREAN_FONTS}, {LATIN_FONTS}, sans-serif"} if korean else CONFIG,
        }

    def to_altair(self) -> Any:
        """An Altair chart, to restyle or combine."""
        import altair

        return altair.Chart.from_dict(self.to_dict())

    @cached_property
    def _svg(self) -> str:
        import vl_convert

        return vl_convert.vegalite_to_svg(self.to_dict(), allowed_base_urls=[])

    def image(self, format: str) -> bytes:
        import vl_convert

        if format not in FORMATS:
            raise unknown("format", format, FORMATS)
        svg = self._svg
        if format == "svg":
            return svg.encode()
        return vl_convert.svg_to_pdf(svg) if format == "pdf" else vl_convert.svg_to_png(svg, PNG_SCALE)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the format that the suffix names: .png, .svg or .pdf."""
        path = Path(path)
        image = self.image(path.suffix.lower().removeprefix("."))
        with writing_file(path) as partial:
            partial.write_bytes(image)
        return path
