import pytest

from tests.support.identity import identity_provider


@pytest.fixture
async def identity(running):
    return await running.enter_async_context(identity_provider())
