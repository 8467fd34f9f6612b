"""The figure behind a window: where it appears, and where its frames are saved."""

from __future__ import annotations

import os
import warnings
import weakref
from pathlib import Path
from typing import Any, Self

DPI = 100
_PILLOW_ANIMATIONS = (".gif", ".apng", ".webp")
_PLACING = {
    "qt": lambda window, x, y: window.move(x, y),
    "gtk3": lambda window, x, y: window.move(x, y),
    "tk": lambda window, x, y: window.geometry(f"+{x}+{y}"),
    "wx": lambda window, x, y: window.Move(x, y),
}
_HIDE_AND_SHOW = {
    "qt": ("hide", "show"),
    "gtk3": ("hide", "show"),
    "gtk4": ("hide", "show"),
    "tk": ("withdraw", "deiconify"),
    "wx": ("Hide", "Show"),
}


def _recorder(output: Path, fps: float) -> Any:
    """Return Matplotlib's writer for an animation, or None for a PNG."""
    from matplotlib import animation

    suffix = output.suffix.lower()
    if suffix not in (".png", *_PILLOW_ANIMATIONS, ".mp4"):
        raise ValueError(
            f"Window: output must end in .png, .gif, .apng, .webp or .mp4, not {output.name!r}"
        )
    if not output.parent.is_dir():
        raise FileNotFoundError(f"Window: there is no folder {output.parent} for {output.name}")
    if suffix == ".mp4" and not animation.FFMpegWriter.isAvailable():
        raise RuntimeError("Window: an .mp4 needs the ffmpeg program; install it, or save a .gif")
    writer: Any = animation.FFMpegWriter if suffix == ".mp4" else animation.PillowWriter
    return None if suffix == ".png" else writer(fps=fps)


class Frame:
    """What a window does apart from drawing."""

    def __init__(
        self,
        title: str = "fuseray",
        size: tuple[int, int] = (800, 600),
        *,
        output: str | os.PathLike[str] | None = None,
        fps: float = 30,
        frames: int | None = None,
    ) -> None:
        try:
            from matplotlib import pyplot
        except ImportError as error:
            raise ImportError(
                'a Window needs Matplotlib, which comes with: pip install "fuseray[plot]"'
            ) from error
        if not min(*size, fps, 1 if frames is None else frames) > 0:
            raise ValueError(
                f"Window: size, fps and frames must be positive, not {size}, {fps} and {frames}"
            )
        self._output = None if output is None else Path(output).absolute()
        self._recorder = self._output and _recorder(self._output, fps)
        self._pyplot, self._last_frame, self._shown = pyplot, frames, 0
        self._is_visible, self._is_closed = True, False
        self._finish: Any = lambda: None
        self.figure: Any = pyplot.figure(
            figsize=(size[0] / DPI, size[1] / DPI), dpi=DPI, layout="constrained"
        )
        """The Matplotlib figure."""
        self._manager: Any = self.figure.canvas.manager
        self._toolkit = self.figure.canvas.required_interactive_framework
        self.figure.canvas.mpl_connect("close_event", self._on_close)
        self.set_title(title)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def closed(self) -> bool:
        """Whether the user or `close` has closed the window, or it has shown its `frames`."""
        return self._is_closed

    def close(self) -> None:
        """Close the window and finish its animation."""
        self._pyplot.close(self.figure)
        self._on_close()

    def _on_close(self, event: object = None) -> None:
        self._is_closed = True
        self._finish()

    def set_title(self, title: str) -> None:
        """Put `title` in the title bar."""
        self._manager.set_window_title(title)

    def set_size(self, width: int, height: int) -> None:
        """Set `width` and `height` in pixels. For an animation, do so before the first frame."""
        if not min(width, height) > 0:
            raise ValueError(f"Window: the size must be positive, not {width} x {height}")
        self.figure.set_size_inches(width / DPI, height / DPI, forward=True)

    def set_position(self, x: int, y: int) -> None:
        """Move the top left corner to the pixel (`x`, `y`) of the screen, if there is one."""
        if self._toolkit:
            self._supported(_PLACING, "move")(self._manager.window, x, y)

    def set_visible(self, visible: bool) -> None:
        """Show the window if `visible`, and else hide it. Frames are saved all the same."""
        if self._toolkit:
            hide, show = self._supported(_HIDE_AND_SHOW, "hide")
            if visible:
                self._manager.show()
            getattr(self._manager.window, show if visible else hide)()
        self._is_visible = visible

    def _supported(self, ways: dict[str, Any], action: str) -> Any:
        if self._toolkit not in ways:
            raise NotImplementedError(
                f"Window: Matplotlib's {self._toolkit} windows cannot {action}"
            )
        return ways[self._toolkit]

    def _present(self) -> None:
        if self._recorder:
            if not self._shown:
                self._recorder.setup(self.figure, self._output, DPI)
                # This also runs at exit, for a window that is never closed.
                self._finish = weakref.finalize(self, self._recorder.finish)
            self._recorder.grab_frame()
        elif self._output:
            self.figure.savefig(self._output, format="png", dpi=DPI)
        elif not self._toolkit and not self._shown:
            warnings.warn(
                "there is no screen; give Window an output to save its frames", stacklevel=3
            )
        if self._toolkit and self._is_visible:
            if not self._shown:
                self._manager.show()
            self.figure.canvas.draw_idle()
            self.figure.canvas.flush_events()
        self._shown += 1
        if self._shown == self._last_frame:
            self.close()
