"""Verbalization for languages other than English: shared rules, parameterized by a `Locale`."""
