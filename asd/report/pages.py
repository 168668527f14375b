"""HTML pages. Every value is escaped, and no page loads anything from elsewhere."""

import base64

from jinja2 import Environment, PackageLoader, StrictUndefined

_TEMPLATES = Environment(loader=PackageLoader("asd.report"), autoescape=True, undefined=StrictUndefined)


def render(template: str, **values: object) -> str:
    """Fill in one of the package's templates.

    Args:
        template: Its file name, such as `report.html`.
        **values: Its variables. A missing one is an error.

    Returns:
        The page's HTML.
    """
    return _TEMPLATES.get_template(template).render(values)


def data_url(kind: str, content: bytes) -> str:
    """Put a picture or a sound inside a page.

    Args:
        kind: Its media type, such as `image/png`.
        content: Its file's content.

    Returns:
        The address to give as its source.
    """
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
