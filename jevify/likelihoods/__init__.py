"""The likelihood of plain text: as a job, and as a model for lm-evaluation-harness."""
