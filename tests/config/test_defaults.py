def test_an_agent_takes_the_defaults_that_apply_to_it_and_that_it_does_not_set(read):
    agents = read(
        """
        defaults:
          model: ollama/fast
          instructions: Prices are in ${CURRENCY}.
          limits: {timeout: 2m, max_steps: 4}
        agents:
          bare:
          own: {model: ollama/slow, instructions_file: own.md, limits: {max_steps: 9}}
          far: {type: hermes, url: "http://127.0.0.1:1"}
        """,
        {"own.md": "Mine."},
    ).agents
    bare, own, far = agents.values()
    assert (bare.model, bare.instructions) == (["ollama/fast"], "Prices are in ${CURRENCY}.")
    assert (own.model, own.instructions) == (["ollama/slow"], "Mine.")
    assert (own.limits.timeout, own.limits.max_steps) == (120, 9)
    assert (far.limits.timeout, far.limits.max_steps) == (120, 4)


def test_a_fault_in_the_defaults_is_reported_once_and_where_it_stands(problems):
    found = problems(
        """
        agents: {a: {}, b: {limits: {max_steps: 2}}}
        defaults:
          modle: fast
          limits:
            timeout: soon
        """
    )
    assert found == [
        "agents.yaml:3: defaults.modle: is not a key of an agent. Did you mean model?",
        "agents.yaml:5: defaults.limits.timeout: must be seconds, "
        "or a time such as 90s, 5m or 1h30m",
    ]
