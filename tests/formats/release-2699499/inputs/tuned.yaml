version: 1
endpoint:
  url: http://127.0.0.1:37791/v1
  model: toy
prompt:
  labels: auto  # auto, letters or words
  mode: chat
probe:
  version: 2
  rung: token_ids
  insisted: false
  mode: chat
  rungs:
    local_logits: {proven: false, reason: needs the embedded engine}
    token_ids:
      proven: true
      prefill_fields: {continue_final_message: true, add_generation_prompt: false}
      continues: true
      images: true
      several_images: true
    reply_logprobs:
      proven: true
      prefill_fields: {continue_final_message: true, add_generation_prompt: false}
      top_k: 20
      continues: true
      images: true
      several_images: true
      backup: true
    prompt_logprobs:
      proven: true
      failed_forms: {messages: '400: Either prompt or prompt_embeds must be provided and non-empty. (parameter=prompt)'}
      prefill_fields: {continue_final_message: true, add_generation_prompt: false}
      top_k: 20
      continues: true
      frame:
        opening: "user\n"
        bridge: "<|im_end|>\n<|im_start|>assistant\n"
      images: true
      several_images: true
      backup: true
    echo:
      proven: true
      form: raw
      top_k: 20
      continues: true
      frame:
        bridge: "\n"
    forced: {proven: false, reason: '404: Not Found'}
    sampled: {proven: false, reason: an estimate; tried only where estimates are allowed}
    native: {proven: false, reason: not needed}
  prompt_rows_after_answer: 0
  images: true
  prefill: ''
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
  settings: {endpoint.url: h2a91a1e5d2b, endpoint.model: h1979befe1b2}
  date: '2026-12-29'
  requests: 115
tuning:
  version: 2
  fits:
  - applies_to:
    - type: choice
      question: Which team?
      options: [billing, sales, support]
    identity: hd696259f262
    canaries:
      words: [-1.1893, -1.4579, -0.8145]
      letters: [-0.6994, -1.6769, -1.2168]
      noul: [-0.6142, -0.8234]
    temperature: {choice: 0.1504}
    rows: 75
    date: '2026-12-29'
  - applies_to:
    - type: choice
      question: prompt e2187af324be
      options: [billing, support, sales]
    identity: hd696259f262
    canaries:
      words: [-1.1893, -1.4579, -0.8145]
      letters: [-0.6994, -1.6769, -1.2168]
      noul: [-0.6142, -0.8234]
    temperature: {choice: 0.1504}
    rows: 75
    date: '2026-12-29'
