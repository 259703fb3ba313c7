# The LiteLLM proxy. A proof holds for one deployment: give the model's name only that one, and
# no fallbacks. If the proxy has a master key, add --api-key-env.
#
# A starting point, with no record. Probe your own server:
#   jevify probe http://127.0.0.1:4000/v1 --model MODEL --from litellm
version: 1
endpoint:
  url: http://127.0.0.1:4000/v1
  extra_body:
    disable_fallbacks: true
    cache: {no-cache: true}  # else a check may be answered from the proxy's cache
prompt:
  labels: auto
