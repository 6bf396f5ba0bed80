"""Records a video of one episode."""

import contextlib
import itertools
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from ..._runtime import import_optional
from ...drivers.py_driver import PyDriver
from ...environments._games.agent_rows import agent_rows_in
from ...environments._recovery.layers import layers_of
from ...environments.py_environment import PyEnvironment
from ...policies.py_policy import PyPolicy
from ..errors import JobError

MAX_FRAMES = 1000
_IMAGES_PER_SECOND, _TEXTS_PER_SECOND = 30, 3
_MAX_GIF_FRAME_RATE = 50  # Browsers slow down a GIF that is any faster.


def check_destination(path: Path) -> None:
    """Refuses a path that `record_video` could not write, or that already exists."""
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise JobError(f"--video takes a .gif or .mp4 file, got {path}.")
    if path.exists():
        raise JobError(f"{path} exists already.")
    if not path.parent.is_dir():
        raise JobError(f"There is no folder {path.parent}.")


def record_video(env: PyEnvironment, policy: PyPolicy, path: Path) -> None:
    """Saves up to `MAX_FRAMES` of the first row's episode, whether it renders images or text."""
    try:
        print(f"Rendering up to {MAX_FRAMES:,} frames...", file=sys.stderr)
        pictures = list(itertools.islice(_renderings(env, policy), MAX_FRAMES))
        if isinstance(pictures[0], str):
            _save(_texts_as_images(pictures), _TEXTS_PER_SECOND, path)
        else:
            _save(pictures, _frame_rate(env), path)
    except gymnasium.error.DependencyNotInstalled as error:
        # Gymnasium's own advice for pygame names a whole family of tasks.
        advice = (
            'It needs pygame. Run: pip install "pygame-ce"' if "pygame" in str(error) else error
        )
        raise JobError(f"This environment cannot render. {advice}") from None
    except (NotImplementedError, ModuleNotFoundError) as error:
        raise JobError(f"Cannot record a video: {error}") from error


def _frame_rate(env: PyEnvironment) -> float:
    """The `render_fps` in the metadata of the first row's environment, if it has that."""
    stack = layers_of(rows.games if (rows := agent_rows_in(env)) else env)
    stack += layers_of(getattr(stack[-1], "envs", [None])[0])
    declared = (getattr(x, "metadata", None) or {} for x in stack)
    return next(filter(None, (x.get("render_fps") for x in declared)), _IMAGES_PER_SECOND)


def _renderings(env: PyEnvironment, policy: PyPolicy) -> Iterator[Any]:
    driver = PyDriver(
        env,
        policy,
        observers=[],
        transition_observers=None,
        info_observers=None,
        max_steps=1,
        max_episodes=None,
        end_episode_on_boundary=True,
    )
    time_step, policy_state = env.reset(), ()
    yield env.render("rgb_array")[0]
    watched = rows.games if (rows := agent_rows_in(env)) else env
    while not np.ravel(watched.current_time_step().is_last())[0]:
        time_step, policy_state = driver.run(time_step, policy_state)
        yield env.render("rgb_array")[0]


def _texts_as_images(texts: list[str]) -> list[Any]:
    from matplotlib import font_manager
    from PIL import Image, ImageDraw, ImageFont

    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans Mono"), 20)
    ruler = ImageDraw.Draw(Image.new("RGB", (1, 1)))
    width, height = np.max([ruler.multiline_textbbox((10, 10), t, font)[2:] for t in texts], axis=0)
    images = [Image.new("RGB", (int(width) + 10, int(height) + 10), "white") for _ in texts]
    for image, text in zip(images, texts, strict=True):
        ImageDraw.Draw(image).multiline_text((10, 10), text, "black", font)
    return images


def _save(pictures: list[Any], per_second: float, path: Path) -> None:
    from PIL import Image

    first, *rest = (Image.fromarray(np.asarray(picture)).convert("RGB") for picture in pictures)
    if path.suffix.lower() == ".gif":
        every = math.ceil(per_second / _MAX_GIF_FRAME_RATE)
        shown, milliseconds = rest[every - 1 :: every], round(1000 * every / per_second)
        first.save(path, save_all=True, append_images=shown, duration=milliseconds, loop=0)
        return
    ffmpeg = import_optional("imageio_ffmpeg", "imageio-ffmpeg")
    writer = ffmpeg.write_frames(
        path, first.size, fps=per_second, macro_block_size=2, ffmpeg_log_level="error"
    )
    with contextlib.closing(writer):
        writer.send(None)
        for image in (first, *rest):
            writer.send(image.tobytes())
