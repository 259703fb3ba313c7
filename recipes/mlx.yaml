# MLX-LM's server. It lists at most 11 tokens a row, so wide questions come with a larger bound.
# The model that it was started with goes by the name default_model.
#
# A starting point, with no record. Probe your own server:
#   jevify probe http://127.0.0.1:8080/v1 --from mlx
version: 1
endpoint:
  url: http://127.0.0.1:8080/v1
  concurrency: 2
prompt:
  labels: letters  # this server cannot be read reliably past a word's first token
