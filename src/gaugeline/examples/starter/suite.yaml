# yaml-language-server: $schema=suite.schema.json
name: my-app
description: The least that a project needs
dataset: cases.jsonl    # or a CSV file; only `input` is required
repeats: 3              # a model's answers vary, so each case is asked three times

# What is tested. With several targets, `gaugeline run suite.yaml --target NAME` runs one.
targets:
  app:
    provider: python
    function: app.py:answer
  # model:
  #   provider: openai                      # any OpenAI-compatible service
  #   base_url: http://127.0.0.1:8000/v1
  #   model: my-model
  #   # api_key_env: MY_API_KEY             # if it wants a key: the variable that holds it
  #   params: {max_tokens: 256}
  #   prompt:
  #     system: >-
  #       You answer for a shop, in the customer's language. Returns are accepted for 30 days.
  #       Shipping is free from $49. Support opens at 9:00. Decline anything else.

metrics:
  # The answer holds the case's reference.
  correct: {scorer: contains, core: true, where: {kind: [positive, boundary]}}
  # It declines the cases of `kind: negative`, and only those.
  refusal: {scorer: refusal}

# What `gaugeline run suite.yaml --against BASELINE` demands. With no gate, `overall` and each core metric
# may drop by 1 point.
# gate:
#   - {metric: overall, max_drop: 1}
#   - {metric: correct, min: 90}
#   - {where: {kind: negative}, max_failed: 0}
