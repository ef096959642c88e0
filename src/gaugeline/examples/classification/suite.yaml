# yaml-language-server: $schema=suite.schema.json
name: classification
description: "A bank's intents: accuracy, macro F1 and a confusion matrix"
dataset: {file: cases.csv, map: {input: text, reference: category}}

targets:
  app: {provider: python, function: "app.py:answer"}

metrics:
  intent: {scorer: label, core: true}   # the labels are those of the references

gate:
  - {metric: intent, max_drop: 1}
  - {metric: intent.macro_f1, min: 70}
