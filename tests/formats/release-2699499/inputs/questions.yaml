urgent: {type: noul, instructions: "Is it urgent?", criteria: {true: Today, false: Later}}
team: {type: choice, instructions: "Which team?", criteria: {billing: Money, support: Things}}
anger: {type: score, instructions: "How angry?", criteria: [calm, cross, furious]}
