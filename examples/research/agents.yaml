name: research-team

agents:
  report:
    type: workflow
    title: Research team
    description: Answers a question from the notes, with a short report that has been checked.
    suggestions: ["Should we replace the greenhouse heater with a heat pump?"]
    steps:
      - researcher
      - parallel: [critic, checker]
      - {agent: writer, review: editor, rounds: 3}
    limits: {timeout: 10m, max_total_tokens: 200000}

  researcher:
    expose: false
    instructions: Search the notes. List the facts that bear on the question, each with its file.
    functions: [notes.py:search_notes]

  # The writer sees only these two, so each passes on the facts that it has judged.
  critic:
    expose: false
    instructions: Repeat the researcher's main points, and say what speaks against each or is missing.

  checker:
    expose: false
    instructions: Look up each of the researcher's facts. List those that hold, each with its file.
    functions: [notes.py:search_notes]

  writer:
    expose: false
    instructions: |
      Write a report of at most 200 words. Use only the facts that the checker confirmed,
      name the file of each, and answer the critic.

  editor:
    expose: false
    instructions: Accept a report only if it answers the question and each figure names its file.
