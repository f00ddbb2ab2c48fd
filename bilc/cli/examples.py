"""`bilc examples`: the run files that ship with bilc."""

import shutil
from pathlib import Path


def examples_command(output: Path, force: bool) -> str:
    """Copy them to `output`. Without `force`, any file that is already there is left."""
    package = Path(__file__).parents[1]
    shipped = package / "examples" if (package / "examples").is_dir() else package.parent / "yaml"
    output.mkdir(parents=True, exist_ok=True)
    lines = []
    for source in sorted(shipped.glob("*.yaml")):
        target = output / source.name
        kept = target.exists() and (not force or target.samefile(source))
        lines.append(f"{'kept' if kept else 'wrote'} {target}")
        if not kept:
            shutil.copyfile(source, target)
    return "\n".join(lines)
