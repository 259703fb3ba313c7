# colibri's gateway. Only `echo` on a raw prompt names its tokens, so there is no chat template, no
# images, and a request for each spelling. --mode chat --rung native takes one request a question,
# also on engines without logprobs such as Inkling, but there the server words the prompt.
#
# A starting point, with no record. Probe your own server:
#   jevify probe http://127.0.0.1:8000/v1 --from colibri
version: 1
endpoint:
  url: http://127.0.0.1:8000/v1
  concurrency: 1  # it serves one request at a time
  timeout: 1800  # prefill from disk can take minutes
  extra_body:
    context_compaction: "off"  # else COLI_COMPACT=1 may put a summary in place of a long prompt
prompt:
  mode: raw
  labels: letters  # two spellings each, where a word has up to eight
