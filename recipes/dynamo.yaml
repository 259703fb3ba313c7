# NVIDIA Dynamo's frontend. It refuses unknown fields, so keep extra_body to what it knows. Its SGLang
# worker before 1.6 needs DYN_SGL_ALLOW_TOP_LOGPROBS=1. Dynamo 0.5.1 has no logprobs, and loses the end
# of a reply. With --allow-estimate, the probe records a token budget that gets round that.
#
# A starting point, with no record. Probe your own server:
#   jevify probe http://127.0.0.1:8000/v1 --from dynamo
version: 1
endpoint:
  url: http://127.0.0.1:8000/v1
  concurrency: 16
prompt:
  labels: auto
