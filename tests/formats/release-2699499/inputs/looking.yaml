messages:
  - {role: user, content: "{text}\n\nIs it red?\nAnswer yes or no.", images: after}
prefill: "Answer:"
answers: {red: [" yes", " Yes"], other: [" no", " No"]}
