"""`bilc campaign`."""

from pathlib import Path

from bilc.campaign.file import read_campaign
from bilc.campaign.run import run_campaign
from bilc.plots.style import figure_suffix


def campaign_command(
    file: Path, output: Path | None, realisations: int | None, workers: int | None, pdf: bool
) -> str:

    figure_suffix.set(".pdf" if pdf else ".png")
    folder = output or Path("output") / file.stem
    table = run_campaign(read_campaign(file, realisations), folder, workers)
    return table and f"{table}\nWrote summary.csv and the figures to {folder}"
