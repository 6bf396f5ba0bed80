"""The libraries we compare with, each in a virtual environment of its own."""

import os
import subprocess
import sys
import venv
from dataclasses import dataclass
from pathlib import Path

CACHE = Path.home() / ".cache" / "drivetrain-benchmarks"


@dataclass(frozen=True)
class Peer:
    """A library pinned in `requirements/NAME.txt`, and the variables it runs with."""

    name: str
    variables: tuple[tuple[str, str], ...] = ()

    @property
    def requirements(self) -> Path:
        return Path(__file__).parent / "requirements" / f"{self.name}.txt"

    def install(self, cache: Path) -> Path:
        """Builds the environment if its pins have changed, and returns its Python."""
        folder = cache / self.name
        python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        installed = folder / "requirements.txt"
        pins = self.requirements.read_text()
        if not (python.exists() and installed.exists()):
            venv.create(folder, symlinks=os.name != "nt", with_pip=True)
        elif installed.read_text() == pins:
            return python
        print(f"Installing {self.name} in {folder}", file=sys.stderr)
        subprocess.run(
            [python, "-m", "pip", "install", "--quiet", "-r", self.requirements],
            stdout=sys.stderr,
            check=True,
        )
        installed.write_text(pins)
        return python


D3RLPY = Peer("d3rlpy")
GYMNAX = Peer("gymnax")
RSL_RL = Peer("rsl-rl")
SB3 = Peer("sb3")
SBX = Peer("sbx")
TF_AGENTS = Peer("tf-agents", variables=(("TF_USE_LEGACY_KERAS", "1"),))
TIANSHOU = Peer("tianshou")
TORCHRL = Peer("torchrl")
