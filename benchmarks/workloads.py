"""The turns that are measured."""

import base64
import io
import random
from dataclasses import dataclass
from functools import cached_property

from PIL import Image

from tests.support.bridge import LEGACY, MODERN

ANSWER = " ".join(f"word{number}" for number in range(200))
ENTRY = ("entry: " + "The quick brown fox jumps over the lazy dog, twice. " * 10)[:500]
TOKEN_SECONDS = 0.005


def photo(megabytes):
    """Noise does not compress, so a PNG of it is as large as its pixels."""
    side = round((megabytes * 1e6 / 3) ** 0.5)
    pixels = random.Random(0).randbytes(side * side * 3)
    Image.frombytes("RGB", (side, side), pixels).save(png := io.BytesIO(), "PNG")
    return {"data": base64.b64encode(png.getvalue()).decode(), "mime_type": "image/png"}


@dataclass(frozen=True)
class Workload:
    agent: str = "chat"
    entries: int = 0
    images: int = 0
    megabytes: float = 2
    calls: int = 0
    paced: bool = False
    era: str = LEGACY

    @cached_property
    def arguments(self):
        """The message tells the model what else should have reached it, and how to answer."""
        plan = (self.entries, self.images, self.calls, int(self.paced))
        arguments = {"message": "Hello. plan:{},{},{},{}".format(*plan)}
        if self.entries:
            roles = ("user", "assistant")
            entries = [{"role": roles[n % 2], "content": ENTRY} for n in range(self.entries)]
            arguments["history"] = entries
        if self.images:
            arguments["images"] = [photo(self.megabytes)] * self.images
        return arguments


SHORT = Workload()
WORKLOADS = {
    "short message": SHORT,
    "200 history entries (100 KB)": Workload(entries=200),
    "2 MB image": Workload(images=1),
    "streamed": Workload("streamed"),
    "streamed, a token every 5 ms": Workload("streamed", paced=True),
    "five steps, 50 MCP tools": Workload("tools", calls=4),
    "short, protocol 2026-07-28": Workload(era=MODERN),
    "short, Responses API": Workload("responses"),
    "short, Messages API": Workload("messages"),
}
