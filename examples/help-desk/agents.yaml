name: help-desk

agents:
  desk:
    title: Help desk
    description: The first contact, for anything that is not about billing or a fault.
    suggestions: ["I was charged twice for invoice 1002.", "The app will not start."]
    instructions: Hand the conversation to the colleague whose field it is. If it is unclear, ask.
    handoffs: [billing, tech]

  billing:
    expose: false
    description: Invoices, payments and refunds.
    instructions: Look the invoice up before you answer. Refund only what was paid too much.
    functions: [shop.py:invoice, shop.py:refund]
    approve: [refund]
    handoffs: [desk, tech]

  tech:
    expose: false
    description: Faults in the app.
    instructions: Help the user find the fault, one step at a time.
    handoffs: [desk, billing]
