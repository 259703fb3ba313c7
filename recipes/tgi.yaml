# Hugging Face's TGI. It lists five tokens a row unless started with --max-top-n-tokens.
#
# A starting point, with no record. Probe your own server:
#   jevify probe http://127.0.0.1:8080/v1 --from tgi
version: 1
endpoint:
  url: http://127.0.0.1:8080/v1
prompt:
  labels: letters  # two spellings each, where a word has up to eight
