messages:
  - {role: system, content: You sort a café's mail.}
  - {role: user, content: "{text}\n\nWhich team?\nA. billing\nB. support\nC. sales\nAnswer with the letter."}
prefill: "Answer:"
answers:
  billing: [" A"]
  support: [" B"]
  sales: [" C"]
