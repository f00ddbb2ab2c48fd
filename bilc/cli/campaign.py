"""`bilc campaign`."""

from importlib import import_module
from pathlib import Path

from bilc.campaign.file import read_campaign
from bilc.campaign.outcome import as_text_table, summary_row
from bilc.campaign.run import predates_records, run_campaign
from bilc.io.outputs import require_writable, staged
from bilc.io.table_writer import write_csv
from bilc.plots.calibration import draw_calibration
from bilc.plots.style import figure_names, figure_suffix


def campaign_command(
    file: Path,
    output: Path | None,
    realisations: int | None,
    workers: int | None,
    pdf: bool,
    force: bool = False,
) -> str:
    figure_suffix.set(".pdf" if pdf else ".png")
    folder = output or Path("output") / file.stem
    cases = read_campaign(file, realisations)
    routes = {
        import_module(f"bilc.plots.{route}_campaign"): [c.name for c in cases if c.route == route]
        for route in {case.route for case in cases}
    }
    names = ["summary.csv", *figure_names("calibration", "pulls")]
    names += [name for plots, own in routes.items() for name in plots.campaign_figure_names(own)]
    force = force or predates_records(folder)
    require_writable(folder, names, force=force)
    if not (outcomes := run_campaign(cases, folder, workers)):
        return ""
    rows = [{"case": name, **summary_row(results)} for name, results in outcomes.items()]
    with staged(folder, names, force=force) as new:
        write_csv(new / "summary.csv", rows)
        draw_calibration(outcomes, new)
        for plots, own in routes.items():
            plots.campaign_figures({name: outcomes[name] for name in own}, new)
    return f"{as_text_table(rows)}\nWrote summary.csv and the figures to {folder}"
