# triage.yaml
urgent: {type: noul, instructions: "Is it urgent?"}
team: {type: choice, instructions: "Which team?", criteria: [billing, repairs]}
