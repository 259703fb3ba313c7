messages:
  - {role: user, content: "To {who} in {city}: {text}\n\nWhich team?\nA. billing\nB. support\nC. sales\nAnswer with the letter."}
prefill: "Answer:"
template_args: {enable_thinking: false}
answers:
  billing: [" A"]
  support: [" B"]
  sales: [" C"]
