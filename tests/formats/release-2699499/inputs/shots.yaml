messages:
  - {role: user, content: "{examples}To {who}: {text}\n\nWhich team?\nA. billing\nB. support\nC. sales\nAnswer with the letter."}
prefill: "Answer:"
example: "{text} ({answer})\n"
answers:
  billing: [" A"]
  support: [" B"]
  sales: [" C"]
