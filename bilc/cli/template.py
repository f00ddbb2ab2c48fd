"""`bilc template`."""

from pathlib import Path

from bilc.io.observation import channel_count
from bilc.io.outputs import staged
from bilc.io.template_file import write_template
from bilc.io.template_inputs import TemplateSettings
from bilc.io.yaml_file import read_settings
from bilc.runs.template import make_template


def template_command(settings_file: Path, output: Path, force: bool = False) -> str:
    """Write the template's Q and U to `output`, and its predicted spectrum beside it."""
    if output.suffix.lower() != ".fits":
        output = output.with_name(f"{output.name}.fits")
    table = output.with_suffix(".spectrum.txt")
    channel_count(read_settings(TemplateSettings, settings_file).observation)  # names every input
    with staged(output.parent, (output.name, table.name), force=force) as new:
        template = make_template(settings_file)
        paths = new / output.name, new / table.name
        write_template(*paths, template.channel_map(), template.frame, template.lmax)
    return (
        f"Wrote {output} and {table}\n"
        f"Multipoles: up to {template.lmax}, above which the estimators use B modes\n"
        f"Sky fraction: {template.fsky:.3f}\n"
        f"Lensing power removed at l = 30-{min(template.lmax, 300)}: "
        f"{template.removed:.1%} (predicted)\n"
        f"Template power, measured over predicted: {template.power_ratio:.3f}"
    )
