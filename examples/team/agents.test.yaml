# agent-bridge test. See ../../docs/reference/testing.md.
- name: follows the skill
  agent: editor
  message: "Write release notes for 2.0: add dark mode; fix crash on empty file; remove --legacy"
  expect:
    calls: [read_skill, ask_writer, ask_checker]
    contains: [dark mode, --legacy]

- name: the checker finds an invented claim
  agent: checker
  message: |
    Source: add dark mode
    Draft: Adds a dark mode, and starts twice as fast.
  expect:
    contains: [fast]
