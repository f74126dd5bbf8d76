# MultiNLI and SNLI: the native JSON Lines, GLUE's TSV and the Hub's Parquet.
format: 1
name: mnli
columns:
  premise: [premise, sentence1]
  hypothesis: [hypothesis, sentence2]
  label: [gold_label, label]
scenario: "Premise: {premise}\nHypothesis: {hypothesis}"
group: [premise]
unlabelled: ["-", -1]
labels:
  - {name: entailment, description: must be true, values: [0]}
  - {name: neutral, description: may be true, values: [1]}
  - {name: contradiction, description: must be false, values: [2]}
phrasing:
  wordings:
    - question: Given the premise, which option fits the hypothesis?
      instruction: Reply with its letter or number only.
    - question: How does the hypothesis relate to the premise?
      instruction: Give just the letter or number.
    - question: If the premise holds, what about the hypothesis?
      instruction: Answer with one letter or number.
