"""The built-in scorers, grouped by family.

Any module here that uses `@scorer("name")` is found without being listed.
"""
