messages:
  - role: user
    content: "{text}\n\nWhich reply is better?\nA. {first}\nB. {second}\nAnswer with the letter."
prefill: "Answer:"
answers: {A: " A", B: " B"}
