messages:
  - {role: user, content: "{examples}{text}\n\nWhich team?\nA. billing\nB. support\nC. sales\nAnswer with the letter."}
prefill: "Answer:"
example: "{text} ({answer})\n"
examples_by: house
answers:
  billing: [" A"]
  support: [" B"]
  sales: [" C"]
