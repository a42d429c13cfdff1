"""An answer's text, on its way to those who listen."""

import time

from bridge.core.events import TextDelta, TextReset
from bridge.core.run import Run


class TextStream:
    """The text of one step. Without a run, it only notes when the first of it came."""

    def __init__(self, run: Run | None) -> None:
        self.started = time.monotonic()
        self.first_token_seconds: float | None = None
        self._run = run
        self._said: list[str] = []

    def say(self, text: str) -> None:
        if self.first_token_seconds is None:
            self.first_token_seconds = time.monotonic() - self.started
        if self._run:
            self._said.append(text)
            self._run.emit(TextDelta(text))

    def settle(self, text: str) -> None:
        """See that listeners end with `text`, though it was not streamed as such."""
        said = "".join(self._said)
        if text.startswith(said):
            text = text[len(said) :]
        elif _bare(said) == _bare(text):
            return
        elif self._run:
            self._run.emit(TextReset())
        if text:
            self.say(text)


def _bare(text: str) -> str:
    return text.replace("\n", "").strip()  # parts are joined by line breaks, and answers trimmed
