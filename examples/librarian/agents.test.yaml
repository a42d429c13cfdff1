- name: looks up the last service
  agent: librarian
  message: When was the boiler last serviced?
  expect:
    calls: [search_notes]
    never_calls: [add_note]
    contains: [March, house.md]

- name: adds a note
  agent: librarian
  message: "Add a note: the gutters were cleaned today."
  tools: {add_note: Added to inbox.md.}
  expect:
    calls: [add_note]
