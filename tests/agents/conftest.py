import pytest

from tests.support.agent_zero import agent_zero
from tests.support.hermes import hermes_dashboard


@pytest.fixture
async def zero():
    async with agent_zero() as stand_in:
        yield stand_in


@pytest.fixture
async def hermes():
    async with hermes_dashboard() as stand_in:
        yield stand_in
