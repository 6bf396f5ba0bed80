"""What a benchmark is: a piece of work, and the contenders that each do it.

    SORT = Case("sort", "Sort random floats", unit="floats", size=1_000_000)

    @SORT.contender("NumPy")
    def numpy_sort(size: int) -> Run:
        import numpy as np

        values = np.random.default_rng(0).random(size)  # Set-up is not timed.
        return lambda: len(np.sort(values))  # Timed; returns the work done.

Every peer's interpreter loads the file that holds a case, so contenders import
their libraries inside their functions.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from .peers import Peer

NOISY_REPEATS = 21
"""For cases of mostly Python, whose speed on a shared machine changes from second to second."""


@dataclass(frozen=True)
class Sample:
    """One measurement, with any figures to show beside it, such as a score."""

    work: float
    seconds: float
    notes: dict[str, float] = field(default_factory=dict)

    @property
    def rate(self) -> float:
        return self.work / self.seconds


Run = Callable[[], int | Sample]
"""Does the work and returns how much, or a `Sample` if it keeps its own time."""

SetUp = Callable[[int], Run]


@dataclass(frozen=True)
class Contender:
    name: str
    set_up: SetUp
    peer: Peer | None
    scale: int
    at_least: float | None
    at_most: float | None


@dataclass
class Case:
    """Work that every contender does. The first is compared with each of the others.

    Attributes:
      name: What the command line calls it.
      title: The work, in a line.
      unit: What the runs count.
      size: Handed to each contender's set-up.
      repeats: How many samples to take, unless the command line says otherwise.
      warm_up: Whether to time a first call apart, as compilation.
      sample_seconds: A sample repeats its run until this much time has passed.
      threads: The thread settings to try, if not one and all cores.
      is_contest: False if it only shows how Drivetrain scales, and so has no winner.
    """

    name: str
    title: str
    unit: str
    size: int
    repeats: int = 5
    warm_up: bool = True
    sample_seconds: float = 0.3
    threads: tuple[int, ...] = ()
    is_contest: bool = True
    contenders: dict[str, Contender] = field(default_factory=dict)

    def contender(
        self,
        name: str,
        peer: Peer | None = None,
        *,
        scale: int = 1,
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> Callable[[SetUp], SetUp]:
        """Enters the decorated function, which takes a size and returns a `Run`.

        Args:
          name: Its row in the table. One that starts with "Bare" is the environment alone.
          peer: The virtual environment it needs; by default, the current one.
          scale: Multiplies the case's size for this contender.
          at_least: A floor on the first contender's rate divided by this one's.
          at_most: A ceiling on the same ratio.
        """

        def enter(set_up: SetUp) -> SetUp:
            if name in self.contenders:
                raise ValueError(f"{self.name} already has a contender {name!r}.")
            self.contenders[name] = Contender(name, set_up, peer, scale, at_least, at_most)
            return set_up

        return enter
