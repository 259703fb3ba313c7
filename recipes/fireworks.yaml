# Fireworks. It lists five tokens a row, and `echo` scores the rest.
#
# A starting point, with no record. Probe your own server:
#   jevify probe --model MODEL --from fireworks
version: 1
endpoint:
  url: https://api.fireworks.ai/inference/v1
  api_key_env: FIREWORKS_API_KEY
prompt:
  labels: letters  # two spellings each, where a word has up to eight
