# Azure OpenAI. The URL is a deployment's, with the API's version, and it lists no models.
#
# A starting point, with no record. Probe your own server:
#   jevify probe "https://NAME.openai.azure.com/openai/deployments/MODEL?api-version=2024-10-21" \
#     --model MODEL --from azure
version: 1
endpoint:
  url: https://name.openai.azure.com/openai/deployments/model?api-version=2024-10-21
  headers:
    api-key: ${AZURE_OPENAI_API_KEY}
prompt:
  labels: auto
