"""Models, wherever they run. `chains` is the way in.

`http` makes one attempt at a call, in the words of `chat`, `messages` or `responses`, to a
`provider`. Nothing is imported here, so that the `embedded` model's process starts quickly.
"""
