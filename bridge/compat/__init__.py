"""All that leans on a library's internals. tests/test_compat.py names each reliance.

There is a module for each library, so that none is imported before it is needed. Each of these
libraries has an upper bound in pyproject.toml.
"""
