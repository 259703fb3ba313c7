# TensorFold. On GLM it refuses reply logprobs, so answers are read from prompt rows, with chat
# messages on the completions route. Start it with --vision for images. That route skips the prefix
# cache: use --pack for many questions on one image.
#
# A starting point, with no record. Probe your own server:
#   jevify probe http://127.0.0.1:8020/v1 --from tensorfold
version: 1
endpoint:
  url: http://127.0.0.1:8020/v1
  extra_body:
    chat_template_kwargs: {enable_thinking: false}
prompt:
  mode: chat
  labels: auto
  # max_image_edge: 768  # fewer image tokens, so faster reads
