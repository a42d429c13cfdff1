"""Models, wherever they run. `chains` is the way in.

`model` makes one attempt at a call, in the words of `chat`, `messages` or `responses`, through an
`endpoint`. Nothing is imported here, so that the `embedded` model's process starts quickly.
"""
