"""`bilc template`."""

from pathlib import Path

from bilc.io.template_file import TEMPLATE_MARK, write_template
from bilc.runs.template import make_template
from bilc.support.errors import InputError, reading


def template_command(settings_file: Path, output: Path) -> str:
    """Write the template's Q and U to `output`, and its predicted spectrum beside it."""
    if output.suffix.lower() != ".fits":
        output = output.with_name(f"{output.name}.fits")
    table = output.with_suffix(".spectrum.txt")
    _require_replaceable(output)
    template = make_template(settings_file)
    write_template(output, table, template.channel_map(), template.frame, template.lmax)
    return (
        f"Wrote {output} and {table}\n"
        f"Multipoles: up to {template.lmax}, above which the estimators use B modes\n"
        f"Sky fraction: {template.fsky:.3f}\n"
        f"Lensing power removed at l = 30-{min(template.lmax, 300)}: "
        f"{template.removed:.1%} (predicted)\n"
        f"Template power, measured over predicted: {template.power_ratio:.3f}"
    )


def _require_replaceable(output: Path) -> None:
    """A slip in the output's name must not cost the user one of their maps."""
    if output.exists():
        with reading(output), output.open("rb") as stream:
            if repr(TEMPLATE_MARK).encode() not in stream.read(4 * 2880):
                raise InputError("exists and is not a lensing template; choose another name")
