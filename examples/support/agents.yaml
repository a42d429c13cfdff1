# One support agent for the customers of two shops. See README.md.
agents:
  support:
    description: Answers a shop's customers about their orders, and arranges refunds.
    instructions: |
      You are a shop's support agent. Look an order up before you speak of it.
      Refund an order only if the customer asks you to.
    show_context: [date, name]
    functions: [shop.py:list_orders, shop.py:refund]
    bind: {shop: tenant, customer_id: user}
    guards: [policy.py:NoCards]
    approve: [refund]

auth:
  jwt:
    jwks_uri: ${ISSUER:-http://127.0.0.1:8081}/jwks
    issuer: ${ISSUER:-http://127.0.0.1:8081}
    audience: support
    context: {user: sub, tenant: org_id, name: name}
    budget: {tokens: 50000, per: day}

logging: {context: [tenant]}
traces: {dir: traces}
