name: first-tool

agents:
  helper:
    title: Helper
    description: Works out the weekday of a date, and rolls dice.
    suggestions: ["What day of the week is 2031-03-14?", "Roll a die with 20 sides."]
    instructions: Answer the user's questions briefly.
    functions: [tools.py:weekday, tools.py:roll_die]
