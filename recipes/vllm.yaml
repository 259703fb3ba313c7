# vLLM. Leave --logprobs-mode at its default. With --enable-prompt-tokens-details the probe can
# count cached tokens instead of timing them.
#
# A starting point, with no record. Probe your own server:
#   jevify probe http://127.0.0.1:8000/v1 --from vllm
version: 1
endpoint:
  url: http://127.0.0.1:8000/v1
  concurrency: 16
  # api_key_env: VLLM_API_KEY
prompt:
  labels: auto
