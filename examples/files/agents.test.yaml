# agent-bridge test. See ../../docs/reference/testing.md.
- name: reads before it answers
  agent: librarian
  message: What is still missing for the trip?
  expect:
    calls: [files__read_*]
    contains: [map, trip.md]
    never_calls: [files__write_file, files__edit_file]

- name: waits for a yes before it changes a file
  agent: librarian
  message: Tick off the map on the packing list.
  expect:
    stop_reason: approval
