# Sentiment, from the columns text and label. A group column, if there is one, holds matched items together.
format: 1
name: sentiment
columns:
  text: [text, sentence, review]
  label: [label, sentiment]
  group: [group, batch_id]
optional: [group]
scenario: "Text: {text}"
labels:
  - {name: negative, values: [neg]}
  - {name: neutral, values: [neu]}
  - {name: positive, values: [pos]}
phrasing:
  wordings:
    - question: Which option is the sentiment of the text?
      instruction: Reply with its letter or number only.
    - question: What is the tone of this text?
      instruction: Give just the letter or number.
    - question: How does the writer feel?
      instruction: Answer with one letter or number.
