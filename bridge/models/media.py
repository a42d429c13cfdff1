"""The Messages API takes 100 images in a request, and only small ones where there are over 20."""

from bridge.core.errors import BridgeError
from bridge.core.messages import Image, Message, Part, ToolResult, unsigned
from bridge.core.run import Run
from bridge.inputs.images import read_image

FEW_IMAGES = 20
MAX_IMAGES = 100
MAX_SIDE = 2000
LEFT_OUT = "[An image was left out: there are too many.]"


async def within_image_limits(messages: list[Message], run: Run) -> list[Message]:
    total = sum(_images_in(p) for message in messages for p in message.parts if type(p) is not str)
    if total <= FEW_IMAGES:
        return messages
    surplus = max(total - MAX_IMAGES, 0)
    if surplus:
        run.warn(f"the oldest images were left out: the model takes {MAX_IMAGES} at a time")

    async def fit(part: Part) -> Part:
        nonlocal surplus
        dropped = min(surplus, _images_in(part))
        surplus -= dropped
        if isinstance(part, ToolResult):
            text = f"{part.text}\n{LEFT_OUT}" if dropped else part.text
            images = [await _shrunk(image) for image in part.images[dropped:]]
            return part._replace(text=text, images=tuple(images))
        if isinstance(part, Image):
            return LEFT_OUT if dropped else await _shrunk(part)
        return part

    fitted = []
    for role, parts in map(unsigned, messages):
        fitted.append(Message(role, tuple([await fit(part) for part in parts])))
    return fitted


def _images_in(part: Part) -> int:
    return len(part.images) if isinstance(part, ToolResult) else isinstance(part, Image)


async def _shrunk(image: Image) -> Image:
    try:
        return await read_image(image.data, max_side=MAX_SIDE)
    except BridgeError:
        return image  # the provider's own error will say what is wrong with it
