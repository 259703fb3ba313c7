# The embedded engine on a very small vision model. It is for a first try: it names colours and
# reads short texts, and is near chance on anything hard. For another model, run:
#   jevify probe local:HUB-NAME-OR-FOLDER
version: 1
endpoint:
  url: "local:"
  model: HuggingFaceTB/SmolVLM-256M-Instruct
prompt:
  labels: auto  # auto, letters or words
  mode: chat
probe:
  rung: local_logits
  mode: chat
  rungs:
    local_logits: {proven: true, continues: true, shares_prefix: true, images: true, several_images: true, images_in_place: true, images_read: 16}
    token_ids: {proven: false, reason: needs a server}
    reply_logprobs: {proven: false, reason: needs a server}
    prompt_logprobs: {proven: false, reason: needs a server}
    echo: {proven: false, reason: needs a server}
    sampled: {proven: false, reason: needs a server}
  images: true
  images_in_place: true
  prefill: 'Answer:'
  label_mass: 0.9955
  noise: 0.0
  cache: true
  fan_out: false
  model: HuggingFaceTB/SmolVLM-256M-Instruct
  canaries:
    words: [-1.195, -0.7234, -1.5705]
    letters: [-1.7766, -2.5125, -0.2919]
    noul: [-2.9632, -0.0578]
  settings: {endpoint.url: h22993f44c1c, endpoint.model: h0ef64e91cc1}
  date: '2026-12-25'
  requests: 26
