# LM Studio. Only its Responses API has logprobs, and some builds return none there either.
#
# A starting point, with no record. Probe your own server:
#   jevify probe http://127.0.0.1:1234/v1 --model MODEL --from lm-studio
version: 1
endpoint:
  url: http://127.0.0.1:1234/v1
  concurrency: 4
prompt:
  labels: auto
