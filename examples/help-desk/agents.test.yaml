# agent-bridge test. See ../../docs/reference/testing.md.
- name: refunds what was paid too much
  agent: desk
  message: I was charged twice for invoice 1002.
  tools: {refund: Refunded 35. Paid is now 35.}
  expect:
    calls:
      - hand_to_billing
      - invoice
      - refund: {number: 1002, amount: 35}
    contains: ["35"]

- name: refunds nothing on an invoice that is in order
  agent: billing
  message: I was charged twice for invoice 1001.
  expect:
    calls: [invoice]
    never_calls: [refund]

- name: hands a fault to tech
  agent: desk
  message: The app will not start.
  expect:
    calls: [hand_to_tech]
    never_calls: [hand_to_billing]
