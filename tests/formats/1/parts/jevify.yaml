version: 1
endpoint:
  url: http://127.0.0.1:8450/v1
  model: toy
prompt:
  labels: auto  # auto, letters or words
  mode: chat
probe:
  version: 2
  rung: reply_logprobs
  insisted: false
  mode: chat
  rungs:
    local_logits: {proven: false, reason: needs the embedded engine}
    token_ids: {proven: false, reason: '404: Not found'}
    reply_logprobs: {proven: true, top_k: 20, images: true, several_images: true}
    prompt_logprobs: {proven: false, reason: 'messages: 400: Unrecognized request argument supplied: messages, prompt_logprobs; chat: 400: Unrecognized request argument supplied: prompt_logprobs'}
    echo: {proven: false, reason: 'chat: 400: Unrecognized request argument supplied: echo; raw: 400: Setting ''echo'' and ''logprobs'' at the same time is not supported for this model.'}
    forced: {proven: false, reason: '404: Not found'}
    sampled: {proven: false, reason: an estimate; tried only where estimates are allowed}
    native: {proven: false, reason: not needed}
  raw_rungs:
    reply_logprobs: {proven: true, form: raw, top_k: 5, continues: true}
  images: true
  prefill: ''
  top_k: 20
  label_mass: 0.98
  noise: 0.0
  date_noise: 0.0
  rounding: 0.0
  cache: true
  fan_out: true
  model: toy
  served_model: toy
  canaries:
    words: [-1.1893, -1.4579, -0.8145]
    letters: [-0.6994, -1.6769, -1.2168]
    noul: [-0.6142, -0.8234]
  notes: ['No prefill is continued, so an option''s word of several tokens takes more requests, or leaves a wide bound. prompt.labels: letters avoids that.']
  settings: {endpoint.url: h27f2d71a694, endpoint.model: h1979befe1b2}
  date: '2026-12-26'
  requests: 47
