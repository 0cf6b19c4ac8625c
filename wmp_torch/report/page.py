"""The report's page. The templates escape everything, so ids and class names stay text."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from wmp_torch import __version__
from wmp_torch.native.settings import plain_settings
from wmp_torch.report.classes import describe_classes
from wmp_torch.report.lists import describe_ranking
from wmp_torch.result import Result
from wmp_torch.result.ranking import Ranking
from wmp_torch.result.summary import SUSPECT


@plain_settings
def render_report(result: Result | Ranking) -> str:
    """The report of a classification or a ranking, as the text of an HTML file."""
    if isinstance(result, Ranking):
        name, context = "ranking.html", describe_ranking(result) | {"title": "Review list"}
    else:
        name, context = "classes.html", describe_classes(result) | {"title": "Node classification report"}
    pages = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"percent": "{:.1%}".format, "whole_percent": "{:.0%}".format, "thousands": "{:,}".format}
    suspicions = [note.capitalize() for note in result.notes if note.startswith(SUSPECT)]
    return pages.get_template(name).render(
        context, version=__version__, summary=str(result), heldout=result.heldout, suspicions=suspicions
    )
