# GPT-2 with 124M parameters, and its vocabulary rounded up to a multiple of 128.
data:
  train:
    input: {random: integers, below: 50304, shape: [256, 1024]}
    target: {random: integers, below: 50304, shape: [256, 1024]}
model:
  - embedding: {name: tokens, vocab: 50304, units: 768}
  - positions: {steps: 1024}
  - repeat:
      times: 12
      body:
        - residual: {body: [layer_norm, attention: {heads: 12, causal: true}]}
        - residual: {body: [layer_norm, dense: {units: 3072}, gelu, dense: {units: 768}]}
  - layer_norm
  - dense: {tie: tokens, bias: false}
loss: softmax_cross_entropy
optimizer: {adamw: {lr: 1e-4}}
train: {batch: 16, steps: 1000, init: {normal: 0.02}}
