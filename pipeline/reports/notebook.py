"""What a result shows in a notebook."""

from html import escape

from glioseg.pipeline.reports.pictures import case_picture
from glioseg.pipeline.reports.sheet import describe
from glioseg.pipeline.reports.templates import as_base64, formatted
from glioseg.pipeline.reports.view import CaseView


def picture_html(view: CaseView) -> str:
    """Return HTML for `_repr_html_`: the case's picture, with its volumes and its warnings."""
    picture = case_picture(view)
    volumes = (f"{region} {formatted('mL', ml)} mL" for region, ml in view.volumes_ml(0).items())
    lines = [", ".join(volumes), *(f"Warning: {warning}" for warning in view.warnings)]
    return (
        f'<img src="data:image/webp;base64,{as_base64(picture)}" style="max-width: 100%" '
        f'alt="{escape(describe(picture)["caption"])}">'
        + "".join(f"<p>{escape(line)}</p>" for line in lines if line)
    )
