# SGLang. With --enable-cache-report the probe can count cached tokens instead of timing them.
#
# A starting point, with no record. Probe your own server:
#   jevify probe http://127.0.0.1:30000/v1 --from sglang
version: 1
endpoint:
  url: http://127.0.0.1:30000/v1
  concurrency: 16
prompt:
  labels: auto
