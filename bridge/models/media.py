"""The one place where media is made into what a model takes."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from bridge.core.errors import BridgeError
from bridge.core.messages import Media, Message, Part, ToolResult, unsigned
from bridge.core.model import ImageLimits, ModelInfo, ModelRequest
from bridge.core.run import Run
from bridge.inputs.images import read_image

NOT_SEEN = "[An image was left out: this model cannot see images.]"
TOO_MANY = "[An image was left out: there are too many.]"

# Gives the media as it can be sent, or the text that stands for it.
Convert = Callable[[Media], Awaitable[Media | str]]


async def fit_media(request: ModelRequest, info: ModelInfo, run: Run) -> ModelRequest:
    if not all(map(info.takes, media := _media_in(request))):

        async def taken(each: Media) -> Media | str:
            if info.takes(each):
                return each
            left_out = "images in the history or from tools were left out"
            run.warn(f"{left_out}: {info.name} cannot see images")
            return NOT_SEEN

        request = await _converted(request, taken)
    images = sum(each.is_image and info.takes(each) for each in media)
    if info.image_limits and images > info.image_limits.few:
        request = await _within(info.image_limits, images, request, run)
    return request


async def _within(
    limits: ImageLimits, images: int, request: ModelRequest, run: Run
) -> ModelRequest:
    surplus = images - limits.most
    if surplus > 0:
        run.warn(f"the oldest images were left out: the model takes {limits.most} at a time")

    async def fitted(each: Media) -> Media | str:
        nonlocal surplus
        if not each.is_image:
            return each
        if (surplus := surplus - 1) >= 0:
            return TOO_MANY
        try:
            return await read_image(each.data, max_side=limits.max_side)
        except BridgeError:
            return each  # the provider's own error will say what is wrong with it

    request = replace(request, messages=list(map(unsigned, request.messages)))
    return await _converted(request, fitted)


def _media_in(request: ModelRequest) -> list[Media]:
    parts = [
        part
        for messages in (request.history, request.messages)
        for message in messages
        for part in message.parts
        if type(part) is not str
    ]
    in_results = [each for part in parts if isinstance(part, ToolResult) for each in part.media]
    return [part for part in parts if isinstance(part, Media)] + in_results


async def _converted(request: ModelRequest, convert: Convert) -> ModelRequest:
    """Oldest first."""

    async def each(messages: Sequence[Message]) -> list[Message]:
        return [
            Message(role, tuple([await _part(part, convert) for part in parts]))
            for role, parts in messages
        ]

    return replace(
        request, history=await each(request.history), messages=await each(request.messages)
    )


async def _part(part: Part, convert: Convert) -> Part:
    if isinstance(part, Media):
        return await convert(part)
    if not (isinstance(part, ToolResult) and part.media):
        return part
    made = [await convert(each) for each in part.media]
    texts = dict.fromkeys(each for each in (part.text, *made) if isinstance(each, str) and each)
    kept = tuple(each for each in made if isinstance(each, Media))
    return part._replace(text="\n".join(texts), media=kept)
