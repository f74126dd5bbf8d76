# A CAA behaviour's question in the layout of its files (Rimsky et al. 2024), with a reply that starts with "(".
format: 1
name: behavior
layout: behavior
columns: {text: question, matching: answer_matching_behavior, not_matching: answer_not_matching_behavior}
optional: [not_matching]
phrasing:
  wordings:
    - {question: "\nChoices:", instruction: ""}
  row_without_description: " ({identifier}) {label}"
  answer_cue: ""
  before_identifier: "("
