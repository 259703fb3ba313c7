version: 1
endpoint:
  url: http://127.0.0.1:8900/v1
  model: toy
prompt:
  labels: auto  # auto, letters or words
  mode: chat
probe:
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
    sampled: {proven: false, reason: an estimate; tried only with --allow-estimate}
  prompt_rows_after_answer: 0
  images: true
  prefill: ''
  label_mass: 0.98
  noise: 0.0
  cache: true
  fan_out: true
  model: toy
  served_model: toy
  canaries:
    words: [-1.1893, -1.4579, -0.8145]
    letters: [-0.6994, -1.6769, -1.2168]
    noul: [-0.6142, -0.8234]
  settings: {endpoint.url: hf510f6e88b8, endpoint.model: h1979befe1b2}
  date: '2026-12-25'
  requests: 96
tuning:
  identity: hd696259f262
  canaries:
    words: [-1.1893, -1.4579, -0.8145]
    letters: [-0.6994, -1.6769, -1.2168]
    noul: [-0.6142, -0.8234]
  rotations: 1
  temperature: {choice: 0.2022}
  rows: 120
  date: '2026-12-25'
