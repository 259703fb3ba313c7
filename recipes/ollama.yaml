# Ollama. Add --model if it holds several. It silently cuts long prompts. If jevify reports that,
# raise OLLAMA_CONTEXT_LENGTH. Its stock templates do not continue a prefill.
#
# A starting point, with no record. Probe your own server:
#   jevify probe http://127.0.0.1:11434/v1 --from ollama
version: 1
endpoint:
  url: http://127.0.0.1:11434/v1
  concurrency: 2
prompt:
  labels: auto
