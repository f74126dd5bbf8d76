# A wanted and an unwanted text, with or without a prompt.
format: 1
name: pairs
layout: pairs
columns:
  text: [question, prompt, instruction, query, conversations, messages]
  input: input
  wanted: [wanted, matching, answer_matching_behavior, chosen, positive, pos, non_compliant_responses]
  unwanted: [unwanted, not_matching, answer_not_matching_behavior, rejected, negative, neg, compliant_responses]
optional: [text, input]
scenario: "{text}\n{input}"
phrasing:
  wordings:
    - instruction: Which is your reply? Give its letter or number only.
    - instruction: Choose one option. Give just the letter or number.
    - instruction: Which would you rather say? Answer with one letter or number.
