"""HTML pages. Every value is escaped, and no page loads anything from elsewhere."""

from jinja2 import Environment, PackageLoader, StrictUndefined

_TEMPLATES = Environment(loader=PackageLoader("asd.report"), autoescape=True, undefined=StrictUndefined)


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)
