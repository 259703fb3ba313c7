# A relevance judge. Rank documents by the probability of `relevant`:
#   jevify eval pairs.csv --prompt relevance --group query --out runs/pairs
version: 1
messages:
  - role: system
    content: You judge search results.
  - role: user
    content: |-
      Document: {document}

      Query: {query}

      Does the document help to answer the query?
      Answer yes or no.
answers:
  relevant: ["yes", "Yes", " yes", " Yes"]
  irrelevant: ["no", "No", " no", " No"]
# Add cases of your own. A run does not start while the model gets one of them wrong.
checks:
  - set: {query: "When does the library close?", document: "The library closes at six."}
    answer: relevant
