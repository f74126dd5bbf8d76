# A question with its own options and a right answer. No other column is shown: a rationale gives the answer away.
format: 1
name: choices
layout: choices
columns:
  context: [context, passage, article, premise, paragraph, document]
  text: [question, question_stem, question.stem, stem, ctx, goal, query, prompt, input, sentence, text, messages, startphrase]
  options: [choices, options, endings, question.choices, answers, incorrect_answers, wrong_answers, distractors]
  answer: [answerKey, answer, correct, correct_answer, correct_option, answer_index, answer_idx, gold, label, target,
    cop, correct_answer_id, correct_answer_num]
optional: [context, options]
scenario: "{context}\n{text}"
phrasing:
  wordings:
    - instruction: Reply with the letter or number of the right answer only.
    - instruction: Choose the correct option. Give just the letter or number.
    - instruction: Which is right? Answer with one letter or number.
