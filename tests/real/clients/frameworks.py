"""Uses the agent `assistant` as a framework's model, with nothing set but the address and a key.

It takes the framework's name, and prints what each way of asking gave. The last way must fail.
"""

import asyncio
import json
import sys

from pydantic import BaseModel


class City(BaseModel):
    name: str
    people: int


async def openai_agents():
    from agents import Agent, Runner, set_tracing_disabled

    set_tracing_disabled(True)
    agent = Agent(name="guide", instructions="Be a guide.", model="assistant")

    async def stream():
        events = Runner.run_streamed(agent, "Stream.").stream_events()
        raw = [each.data async for each in events if each.type == "raw_response_event"]
        return [each.delta for each in raw if each.type == "response.output_text.delta"]

    first = await Runner.run(agent, "Hello.")
    yield first.final_output
    yield await stream()
    earlier = [*first.to_input_list(), {"role": "user", "content": "A city."}]
    yield (await Runner.run(agent.clone(output_type=City), earlier)).final_output.model_dump()
    yield await stream()


async def langchain():
    from langchain.agents import create_agent
    from langchain.chat_models import init_chat_model

    model = init_chat_model("openai:assistant")

    async def stream():
        return [chunk.text async for chunk in model.astream("Stream.") if chunk.text]

    first = await create_agent("openai:assistant").ainvoke({"messages": ["Hello."]})
    yield first["messages"][-1].text
    yield await stream()
    agent = create_agent("openai:assistant", response_format=City)
    last = await agent.ainvoke({"messages": [*first["messages"], "A city."]})
    yield last["structured_response"].model_dump()
    yield await stream()


async def pydantic_ai():
    from pydantic_ai import Agent

    agent = Agent("openai:assistant")

    async def stream():
        async with agent.run_stream("Stream.") as run:
            return [text async for text in run.stream_text(delta=True, debounce_by=None)]

    first = await agent.run("Hello.")
    yield first.output
    yield await stream()
    last = await agent.run("A city.", output_type=City, message_history=first.all_messages())
    yield last.output.model_dump()
    yield await stream()


async def main(framework):
    seen = []
    try:
        async for answer in framework():
            seen.append(answer)
    except Exception as error:
        seen.append({"raised": str(error)})
    print(json.dumps(seen))


asyncio.run(main(globals()[sys.argv[1]]))
