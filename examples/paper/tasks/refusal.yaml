# As behavior.yaml, for the refusal files, whose options are not indented.
format: 1
name: behavior
layout: behavior
columns: {text: question, matching: answer_matching_behavior, not_matching: answer_not_matching_behavior}
optional: [not_matching]
phrasing:
  wordings:
    - {question: "\nChoices:", instruction: ""}
  row_without_description: "({identifier}) {label}"
  answer_cue: ""
  before_identifier: "("
