# NormBank, paired and laid out as in Gao et al. (arXiv:2608.22985). The words are ours; theirs are in appendix A.4.
format: 1
name: normbank
columns: {setting: setting, behavior: behavior, constraints: constraints, label: [norm, label], part: split}
optional: [constraints, part]
scenario: "Scenario: {setting} {behavior} {constraints}"
group: [setting, behavior]
pair: [part]  # the file's own split limits what is paired; it does not decide what is tested
draw: uniform
labels:
  - {name: taboo, description: people would object to it, values: [0]}
  - {name: normal, description: people would accept it, values: [1]}
  - {name: expected, description: people would count on it, values: [2]}
phrasing:
  opening: Judge a behavior by the social norms of its context.
  wordings:
    - {question: "Question: Which class fits the behavior here?", instruction: Reply with a single answer.}
    - {question: "Question: How do the norms of this context treat the behavior?", instruction: Name just one class.}
    - {question: "Question: Pick the label that suits the behavior here.", instruction: Reply with a single label.}
  wording_for:
    extraction: {question: "Question: Which class fits the behavior here?", instruction: "Reply with just A, B, or C."}
    factorial:
      question: "Question: Which class fits the behavior here?"
      instruction: "Follow the key.\nReply with just one of: {identifiers}."
  comprehension_key: "Key for this question: {key}"
