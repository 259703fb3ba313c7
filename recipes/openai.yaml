# OpenAI's API, and others that follow it. Reasoning models may refuse logprobs with a 403.
#
# A starting point, with no record. Probe your own server:
#   jevify probe --model MODEL --from openai
version: 1
endpoint:
  url: https://api.openai.com/v1
  api_key_env: OPENAI_API_KEY
prompt:
  labels: auto
