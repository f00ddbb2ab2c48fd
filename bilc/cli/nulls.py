"""`bilc nulls`."""

from pathlib import Path

from bilc.io.outputs import staged
from bilc.io.table_writer import write_csv
from bilc.plots.nulls import draw_nulls
from bilc.plots.style import figure_names, figure_suffix
from bilc.runs.nulls import nulls_of
from bilc.runs.run_file import read_run
from bilc.support.text import aligned


def nulls_command(source: Path, output: Path, pdf: bool, force: bool) -> str:
    """`source` is an observation file or a run file."""
    figure_suffix.set(".pdf" if pdf else ".png")
    run, names = read_run(source), ["nulls.csv", *figure_names("nulls")]
    with staged(output, names, force=force) as new:
        found = nulls_of(run)
        write_csv(new / names[0], [vars(one) | {"p": one.p_value} for one in found.tests])
        draw_nulls(found.tests, new / names[1])
    table: dict[str, dict[str, str]] = {}
    for one in found.tests:
        table.setdefault(one.channel, {})[one.test] = f"{one.p_value:.2g}"
    titles = list(dict.fromkeys(one.test for one in found.tests))
    rows = [
        ["p-values", *titles],
        *([name, *(row.get(t, "-") for t in titles)] for name, row in table.items()),
    ]
    verdict = (
        f"A run stops on these maps: {found.refusal}"
        if found.refusal
        else "A run accepts these maps."
    )
    lines = [aligned(rows), str(found.report), verdict, f"Wrote {' and '.join(names)} to {output}"]
    return "\n".join(filter(None, lines))
