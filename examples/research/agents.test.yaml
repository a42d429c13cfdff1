# agent-bridge test. See ../../docs/reference/testing.md.
- name: reports from the notes
  agent: report
  message: Should we replace the greenhouse heater with a heat pump?
  expect:
    calls: [search_notes]
    contains: [greenhouse.md]
    judge: Warns that the coldest night was below the heat pump's rating.
