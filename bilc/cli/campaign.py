"""`bilc campaign`."""

from importlib import import_module
from pathlib import Path

from bilc.campaign.file import read_campaign
from bilc.campaign.outcome import as_text_table, summary_row
from bilc.campaign.run import run_campaign
from bilc.io.table_writer import write_csv
from bilc.plots.calibration import draw_calibration
from bilc.plots.style import figure_suffix


def campaign_command(
    file: Path, output: Path | None, realisations: int | None, workers: int | None, pdf: bool
) -> str:

    figure_suffix.set(".pdf" if pdf else ".png")
    folder = output or Path("output") / file.stem
    cases = read_campaign(file, realisations)
    if not (outcomes := run_campaign(cases, folder, workers)):
        return ""
    rows = [{"case": name, **summary_row(results)} for name, results in outcomes.items()]
    write_csv(folder / "summary.csv", rows)
    draw_calibration(outcomes, folder)
    for route in {case.route for case in cases}:
        own = {case.name: outcomes[case.name] for case in cases if case.route == route}
        import_module(f"bilc.plots.{route}_campaign").campaign_figures(own, folder)
    return f"{as_text_table(rows)}\nWrote summary.csv and the figures to {folder}"
