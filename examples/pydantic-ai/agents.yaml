agents:
  dice:
    type: python
    function: app.py:answer
    description: Rolls dice. Written with Pydantic AI.
    limits: {timeout: 1m}
