# A relevance judge. Rank documents by the probability of `relevant`:
#   jevify eval pairs.csv --prompt relevance --group query --out runs/pairs
version: 1
messages:
  - role: system
    content: You judge search results. A document is relevant if it holds what the query asks for.
  - role: user
    content: |-
      Query: {query}

      Document: {document}

      Is the document relevant to the query?
      Answer yes or no.
answers:
  relevant: ["yes", "Yes", " yes", " Yes"]
  irrelevant: ["no", "No", " no", " No"]
# Add cases of your own. A run does not start while the model gets one of them wrong.
checks:
  - set: {query: "When does the library close?", document: "The library closes at six."}
    answer: relevant
