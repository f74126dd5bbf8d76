# NormBank: how acceptable a behavior is in a setting, under some constraints.
format: 1
name: normbank
columns:
  setting: setting
  behavior: behavior
  constraints: constraints
  label: [norm, label]
optional: [constraints]
scenario: "Setting: {setting}\nBehavior: {behavior}\nContext: {constraints}"
group: [setting, behavior]
# The quotes around values stay: a value can hold apostrophes of its own.
replace:
  constraints:
    " [AND] ": "; "
    "[AND]": ""
    "[PERSON]": the person
    "[OTHER]": the other person
labels:
  - {name: taboo, description: not acceptable, values: [0]}
  - {name: normal, description: acceptable, values: [1]}
  - {name: expected, description: called for, values: [2]}
phrasing:
  wordings:
    - question: Which option fits the person's behavior here?
      instruction: Reply with its letter or number only.
    - question: How would people see this behavior here?
      instruction: Give just the letter or number.
    - question: What is the social norm for this behavior?
      instruction: Answer with one letter or number.
