# yaml-language-server: $schema=suite.schema.json
name: images
description: "Pictures: question answering, caption consistency and image-text retrieval"
dataset: cases.jsonl

targets:
  app: {provider: python, function: "app.py:answer"}

judges:
  # No model: a stand-in that knows only these shapes and colours. README.md shows how to use a real judge.
  stand_in: {provider: python, function: "stand_in.py:judge"}

metrics:
  correct: {scorer: contains}
  found: {scorer: retrieval, measure: mrr}

task_tree:
  question_answering: {capabilities: [correct]}
  captioning: {capabilities: [caption_consistency]}   # a built-in metric, which asks the first judge
  retrieval: {capabilities: [found]}
