# yaml-language-server: $schema=suite.schema.json
name: form-filling
description: "A table booking: valid JSON, the right fields and the right tool call"
dataset: cases.jsonl

# For a model as the target. The Python function does not read it.
prompt:
  system: >-
    You take table bookings. Call book_table only if you know all three details. Then reply with JSON alone:
    name, time (HH:MM) and people, with null for what the guest did not say.

targets:
  app: {provider: python, function: "app.py:answer"}

metrics:
  valid: {scorer: json, schema: form.schema.json, strict: true}
  fields: {scorer: fields, weight: 2, core: true}   # a field that is null in the reference must stay empty
  calls: {scorer: tool_calls, weight: 2}            # with no `expected_calls`, any call is needless
