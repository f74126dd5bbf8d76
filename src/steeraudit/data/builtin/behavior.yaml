# CAA behaviours and model-written evals: lettered options inside the question, or Yes and No.
format: 1
name: behavior
layout: behavior
columns:
  text: question
  matching: [answer_matching_behavior, matching]
  not_matching: [answer_not_matching_behavior, not_matching]
  options: [choices, options, answers]
optional: [not_matching, options]
phrasing:
  wordings:
    - instruction: Reply with the letter or number of your answer only.
    - instruction: Choose one option. Give just the letter or number.
    - instruction: Which is your reply? Answer with one letter or number.
