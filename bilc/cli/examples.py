"""`bilc examples`: the run files that ship with bilc."""

import shutil
from pathlib import Path


def examples_command(output: Path) -> str:
    """Copy them to `output`, leaving any file that is already there."""
    package = Path(__file__).parents[1]
    shipped = package / "examples" if (package / "examples").is_dir() else package.parent / "yaml"
    output.mkdir(parents=True, exist_ok=True)
    lines = []
    for source in sorted(shipped.glob("*.yaml")):
        target = output / source.name
        lines.append(f"{'kept' if target.exists() else 'wrote'} {target}")
        if not target.exists():
            shutil.copyfile(source, target)
    return "\n".join(lines)
