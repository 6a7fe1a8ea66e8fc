"""Scripted callers: YAML scenarios, for `offhook test` and `offhook loadtest calls --scenario`."""
