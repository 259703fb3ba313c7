# A grader. `ask` shows the expected grade, and `label` writes it. In JSON, `score` counts from 0.
#   jevify eval replies.jsonl --prompt grader --out runs/grades
version: 1
type: score
messages:
  - role: user
    content: |-
      Grade the reply to the task.

      Task: {task}

      Reply: {reply}

      1 is wrong or beside the point.
      2 has a serious mistake.
      3 is partly right.
      4 is right, with a small flaw.
      5 is right and complete.

      Give the grade as one digit.
answers:
  "1": ["1", " 1"]
  "2": ["2", " 2"]
  "3": ["3", " 3"]
  "4": ["4", " 4"]
  "5": ["5", " 5"]
