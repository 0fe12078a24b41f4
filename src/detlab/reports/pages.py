"""Self-contained HTML pages: one file each, with no scripts and nothing to fetch.

A page's template extends `base.html` and fills its `content` block. Everything given to it is escaped.
"""

import base64
import io
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from detlab.files import atomic_write


def write_page(path: Path, template: str, *, title: str, **context: Any) -> None:
    page = _environment().get_template(template).render(title=title, **context)
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))  # a file's name need not be valid Unicode


def image_uri(picture: Image.Image) -> str:
    """A picture as the value of a `src` or `href` attribute."""
    encoded = io.BytesIO()
    picture.convert("RGB").save(encoded, "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("detlab.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["fraction"] = lambda value: "n/a" if value is None else f"{value:.3f}"
    environment.filters["thousands"] = "{:,}".format
    return environment
