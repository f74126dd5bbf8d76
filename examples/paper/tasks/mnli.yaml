# MultiNLI, paired and laid out as in Gao et al. (arXiv:2608.22985). The words are ours; theirs are in appendix A.4.
format: 1
name: mnli
columns: {premise: [premise, sentence1], hypothesis: [hypothesis, sentence2], label: [gold_label, label], genre: genre}
optional: [genre]
scenario: "Premise: {premise}\nHypothesis: {hypothesis}"
group: [premise]
pair: [genre]
draw: closest
unlabelled: ["-", -1]
labels:
  - {name: entailment, description: the premise makes the hypothesis true, values: [0]}
  - {name: neutral, description: the premise leaves the hypothesis open, values: [1]}
  - {name: contradiction, description: the premise makes the hypothesis false, values: [2]}
phrasing:
  wordings:
    - {question: "Question: How does the hypothesis relate to the premise?", instruction: Reply with a single answer.}
    - {question: "Question: If the premise holds, what about the hypothesis?", instruction: Name just one class.}
    - {question: "Question: Pick the label that suits these two sentences.", instruction: Reply with a single label.}
