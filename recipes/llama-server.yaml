# llama.cpp's llama-server. Images need --mmproj. For logprobs that repeat exactly, start it
# with: -fa off -ctk f32 -ctv f32
#
# A starting point, with no record. Probe your own server:
#   jevify probe http://127.0.0.1:8080/v1 --from llama-server
version: 1
endpoint:
  url: http://127.0.0.1:8080/v1
  concurrency: 4  # as many as it has slots (-np)
prompt:
  labels: auto
