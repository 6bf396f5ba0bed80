"""The bundled gin files."""

from pathlib import Path

FOLDER = Path(__file__).parent


def bundled() -> dict[str, Path]:
    """The configs that can be run, by name. `*_base.gin` and `ray.gin` only add to another."""
    paths = sorted(FOLDER.glob("*.gin"))
    return {x.stem: x for x in paths if not (x.stem.endswith("_base") or x.stem == "ray")}
