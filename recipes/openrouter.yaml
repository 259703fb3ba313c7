# OpenRouter. The provider can change between calls, and a proof holds for one provider: pin it.
#
# A starting point, with no record. Probe your own server:
#   jevify probe --model MODEL --from openrouter
version: 1
endpoint:
  url: https://openrouter.ai/api/v1
  api_key_env: OPENROUTER_API_KEY
  extra_body:
    provider:
      require_parameters: true  # else logprobs can vanish from a 200
      allow_fallbacks: false
      # only: [name-of-one-provider]
prompt:
  labels: auto
