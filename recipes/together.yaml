# Together. Its `echo` lists no alternative tokens, so a label outside the top 20 costs a request.
#
# A starting point, with no record. Probe your own server:
#   jevify probe --model MODEL --from together
version: 1
endpoint:
  url: https://api.together.ai/v1
  api_key_env: TOGETHER_API_KEY
prompt:
  labels: auto
