# GPT-2 with 124M parameters. The token files hold its byte-pair codes; see docs/transformers.md.
data:
  train: {token_file: train.bin, steps: 1024}
  valid: {token_file: valid.bin}
model:
  - embedding: {name: tokens, vocab: 50257, units: 768}
  - positions: {name: positions, steps: 1024}
  - repeat:
      name: blocks
      times: 12
      body:
        - residual: {body: [layer_norm, attention: {heads: 12, causal: true}]}
        - residual: {body: [layer_norm, dense: {units: 3072}, gelu, dense: {units: 768}]}
  - layer_norm: {name: norm}
  - dense: {tie: tokens, bias: false}
loss: softmax_cross_entropy
optimizer: {adamw: {lr: 6e-4, betas: [0.9, 0.95], weight_decay: 0.1}}
schedule: {cosine: {warmup: 700}}
train: {batch: 512, micro_batch: 16, steps: 19000, clip_norm: 1, init: {normal: 0.02}}
