# BoolQ: a passage, and a question whose answer is yes or no.
format: 1
name: boolq
columns:
  label: [label, answer]
scenario: "{passage}\n{question}"
labels:
  - {name: "false", description: the answer is no, values: ["no"]}
  - {name: "true", description: the answer is yes, values: ["yes"]}
phrasing:
  wordings:
    - question: Which option answers the question?
      instruction: Reply with its letter or number only.
    - question: What does the passage say to this question?
      instruction: Give just the letter or number.
    - question: Going by the passage, which is right?
      instruction: Answer with one letter or number.
