text: "{text}\n\nAnswer with the letter.\nQuestion: Which team?\nA. billing\nB. support\nC. sales\nAnswer:"
answers:
  billing: [" A"]
  support: [" B"]
  sales: [" C"]
