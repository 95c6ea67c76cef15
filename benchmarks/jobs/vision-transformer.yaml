# The model of examples/vision_transformer.yaml.
data:
  train:
    input: {random: normal, shape: [4096, 1, 28, 28]}
    target: {random: integers, below: 10, shape: [4096]}
model:
  - patches: {size: 7, units: 64}
  - positions: {steps: 16}
  - repeat:
      times: 4
      body:
        - residual: {body: [layer_norm, attention: {heads: 4}]}
        - residual: {body: [layer_norm, dense: {units: 128}, gelu: {exact: true}, dense: {units: 64}]}
  - layer_norm
  - sequence_mean
  - dense: {units: 10}
loss: softmax_cross_entropy
optimizer: {adamw: {lr: 1e-4}}
train: {batch: 256, steps: 1000}
