"""The bundled gin files."""

from pathlib import Path

FOLDER = Path(__file__).parent


def bundled() -> dict[str, Path]:
    """The configs that can be run, by name. Files named `*_base.gin` are only for including."""
    paths = sorted(FOLDER.glob("*.gin"))
    return {path.stem: path for path in paths if not path.stem.endswith("_base")}
