"""For `with` statements."""

from typing import Self


class Closeable:
    """Calls `close` on leaving the block."""

    def close(self) -> None:
        """Frees what it holds."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
