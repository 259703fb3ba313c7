version: 1
endpoint:
  url: http://127.0.0.1:8900/v1
  headers: {X-Credential: not-a-real-one}
  extra_body: {chat_template_kwargs: {bos_token: <s>}}
probe:
  rung: reply_logprobs
  insisted: false
  mode: chat
  rungs:
    local_logits: {proven: false, reason: needs the embedded engine}
    token_ids: {proven: false, reason: the tokenizer route gives no tokens}
    reply_logprobs: {proven: true, top_k: 1000, continues: true, images: true, several_images: true}
    prompt_logprobs: {proven: false, reason: 'messages: 400: [json.exception.out_of_range.403] key ''prompt'' not found; chat: prompt_logprobs is accepted, but no rows come back'}
    echo: {proven: false, reason: 'echo is accepted, but the prompt''s rows or their count do not come back'}
    sampled: {proven: false, reason: an estimate; tried only with --allow-estimate}
  images: true
  prefill: ''
  top_k: 1000
  label_mass: 0.98
  noise: 0.0
  cache: true
  fan_out: false
  model: toy
  served_model: toy
  canaries:
    words: [-1.1893, -1.4579, -0.8145]
    letters: [-0.6994, -1.6769, -1.2168]
    noul: [-0.6142, -0.8234]
  settings: {endpoint.url: hf510f6e88b8, endpoint.extra_body: hbac5b70fd80, endpoint.headers: h4d163408f41}
  date: '2026-12-26'
  requests: 32
tuning:
  identity: hfca41909297
  canaries:
    words: [-1.1893, -1.4579, -0.8145]
    letters: [-0.6994, -1.6769, -1.2168]
    noul: [-0.6142, -0.8234]
  rotations: 1
  temperature: {choice: 0.2843}
  bias:
  - type: choice
    options: {billing desk: -0.8439, sales: 0.9887, tech support: -0.1447}
  threshold:
    probability: 0.0
    max_error: 0.3
    coverage: 1.0
    rows: 55
    answered: 55
    wrong: 7
    types: [choice]
    questions: ['Which team?']
    option_lists:
    - [billing desk, sales, tech support]
  rows: 75
  date: '2026-12-26'
