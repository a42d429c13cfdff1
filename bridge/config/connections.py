"""Settings for what agents connect to: providers, models and MCP servers."""

from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

from bridge.config.values import (
    Count,
    Data,
    Headers,
    Line,
    Location,
    Names,
    Section,
    Timeout,
    Token,
    Url,
    lowered,
)
from bridge.kinds import PROVIDERS

EMBEDDED_MODEL = "embedded/HuggingFaceTB/SmolLM2-360M-Instruct"
# What the bridge adds to a `base_url`, and what people paste with it from a provider's examples.
API_PATHS = ("/chat/completions", "/completions", "/responses", "/messages", "/models")


if TYPE_CHECKING:
    ProviderType = str
else:
    ProviderType = Annotated[Literal[*PROVIDERS], BeforeValidator(lowered)]


def _provider_and_id(reference: str) -> str:
    reference = EMBEDDED_MODEL if reference == "embedded" else reference
    if not all(reference.partition("/")):
        raise ValueError("must be provider/id, such as ollama/qwen3")
    return reference


def _arguments(value: Any) -> Any:
    if isinstance(value, str) and " " in value:
        raise ValueError("could be one argument or several. Write a list, such as [-y, server]")
    return value if isinstance(value, list | tuple) else [value]


# Aliases or provider/id, in the order in which they are tried.
Chain = Names


class ProviderSettings(Section):
    """A service that runs models."""

    type: ProviderType = Field(
        default="openai_compatible",
        description="The API that it speaks: Anthropic Messages, OpenAI Responses, "
        "Chat Completions, or none for a model run in this process.",
    )
    base_url: Url | None = Field(
        default=None,
        repr=False,
        description="Where it listens, such as `http://127.0.0.1:8000/v1`.",
    )
    api_key: Token | None = Field(
        default=None,
        repr=False,
        description="Its key. A provider of your own gets no built-in's key.",
    )
    headers: Headers = Field(default={}, repr=False, description="Sent with every request.")
    max_retries: int = Field(
        default=2,
        ge=0,
        le=100,
        description="Further attempts at a call, before the next model is tried.",
    )
    max_concurrent: Count | None = Field(
        default=None, description="Calls at once; further calls wait."
    )
    idle_timeout: Timeout = Field(
        default=120.0, description="Silence allowed before and between tokens."
    )
    structured_output: Annotated[Literal["native", "tool", "prompt"], BeforeValidator(lowered)] = (
        Field(
            default="native",
            description="How a schema reaches the model: in the API's own field, "
            "as a forced tool, or in the prompt.",
        )
    )

    @property
    def surplus_path(self) -> str | None:
        """The end of `base_url`, where that is the path of one call and not the API's root."""
        path = urlsplit(self.base_url or "").path.rstrip("/")
        return next((each for each in API_PATHS if path.endswith(each)), None)


class PriceSettings(Section):
    """US dollars for a million tokens."""

    input: float = Field(ge=0, description="Input tokens.")
    output: float = Field(ge=0, description="Output tokens.")
    cached: float | None = Field(
        default=None,
        ge=0,
        description="Input tokens read from a cache. Unset, they cost as `input`.",
    )


class ModelSettings(Section):
    """An alias for a model, which carries its settings."""

    model: Annotated[Line, AfterValidator(_provider_and_id)] = Field(
        description="`provider/id`, split at the first slash."
    )
    context_window: Count | None = Field(
        default=None, description="Tokens that the model can read."
    )
    max_output_tokens: Count | None = Field(
        default=None, description="Tokens that one answer may take."
    )
    vision: bool = Field(
        default=True, description="Whether it reads images. False for an embedded model."
    )
    pdf: Annotated[Literal["native", "text"] | None, BeforeValidator(lowered)] = Field(
        default=None,
        description="Whether it gets a PDF itself, or its text. Unset, the PDF on Anthropic's "
        "Messages and OpenAI's Responses, up to 100 pages.",
    )
    unopened_thought: bool | None = Field(
        default=None,
        description="Whether its answers begin with a thought that has only the closing "
        "`</think>`. Unset, true for the models that are known for it.",
    )
    options: Data = Field(
        default={}, description="Passed to this model as they are, such as `{temperature: 0.2}`."
    )
    price: PriceSettings | None = Field(
        default=None,
        description="For a model whose price is not published, or not the one that you pay.",
    )

    @property
    def provider(self) -> str:
        return self.model.partition("/")[0]

    @property
    def id(self) -> str:
        return self.model.partition("/")[2]


class McpServerSettings(Section):
    """An MCP server whose tools agents may use. It has a `command` or a `url`."""

    command: Line | None = Field(
        default=None, description="The program to start, spoken to on stdio."
    )
    args: Annotated[list[str], BeforeValidator(_arguments)] = Field(
        default=[], repr=False, description="The program's arguments."
    )
    env: dict[str, str] = Field(
        default={}, repr=False, description="Variables to give the program."
    )
    cwd: Location | None = Field(
        default=None, description="The folder that the program starts in. Unset, this file's."
    )
    url: Url | None = Field(
        default=None, repr=False, description="The address of a running server."
    )
    transport: Annotated[Literal["http", "sse"], BeforeValidator(lowered)] = Field(
        default="http",
        description="How `url` is spoken to: Streamable HTTP, or SSE for old servers.",
    )
    headers: Headers = Field(
        default={}, repr=False, description="Sent with every request to `url`."
    )
    optional: bool = Field(
        default=False,
        description="When the server is down, turns go on without it, with a warning.",
    )
    forward_token: bool = Field(
        default=False,
        description="Send the caller's bearer token, unless it is a key from `auth.keys`.",
    )
    per_turn: bool = Field(
        default=False, description="Connect anew for each turn, for a server that keeps state."
    )
