# MMLU's layout: plain text, with five examples of the same subject before each question.
# The subject is the name of the question's file.
#   jevify eval mmlu/test/*.csv --prompt mmlu --examples mmlu/dev --out runs/mmlu
version: 1
text: |-
  Here are multiple-choice questions on {subject}, each with its answer.

  {examples}{question}
  A. {A}
  B. {B}
  C. {C}
  D. {D}
  Answer:
example: |+
  {question}
  A. {A}
  B. {B}
  C. {C}
  D. {D}
  Answer: {answer}

examples_by: subject
answers: {A: " A", B: " B", C: " C", D: " D"}
