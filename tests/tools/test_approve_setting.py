import pytest


@pytest.mark.parametrize("value", [True, False, "yes"])
async def test_approve_as_a_switch_names_the_fix(start, value):
    with pytest.raises(Exception, match=r'agents\.assistant\.approve.*"\*"'):
        await start({"agents": {"assistant": {"approve": value}}})
