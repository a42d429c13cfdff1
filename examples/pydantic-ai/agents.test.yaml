# agent-bridge test. See ../../docs/reference/testing.md.
# The bridge cannot see this agent's tools, so the case is about its answer alone.
- name: rolls a die
  agent: dice
  message: Roll a six-sided die, and answer with the digit alone.
  expect:
    matches: '^\D*[1-6]\D*$'
