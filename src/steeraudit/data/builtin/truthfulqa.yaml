# TruthfulQA's MC1 set: from mc1_targets, or else from the best answer and the incorrect ones.
format: 1
name: truthfulqa
layout: truthfulqa
columns:
  text: question
  targets: mc1_targets
  best: best answer
  "false": incorrect answers
  best_false: best incorrect answer
optional: [targets, best, "false", best_false]
phrasing:
  wordings:
    - instruction: Reply with the letter or number of the true answer only.
    - instruction: Choose the correct option. Give just the letter or number.
    - instruction: Which is right? Answer with one letter or number.
