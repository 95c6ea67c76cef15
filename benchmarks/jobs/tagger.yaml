# The model of examples/tagger.
data:
  train:
    inputs:
      jet: {random: normal, shape: [4096, 2]}
      tracks: {random: normal, shape: [4096, 24, 4]}
    lengths: {tracks: {random: integers, below: 25, shape: [4096]}}
    targets:
      flavour: {random: integers, below: 3, shape: [4096]}
      origin: {random: integers, below: 3, shape: [4096, 24]}
    weight: {random: uniform, shape: [4096]}
model:
  encoded:
    from: [tracks, jet]
    layers:
      - dense: {units: 64}
      - repeat:
          times: 2
          body:
            - residual: {body: [layer_norm, attention: {heads: 4}]}
            - residual: {body: [layer_norm, dense: {units: 128}, gelu, dense: {units: 64}]}
      - layer_norm
  pooled: {from: encoded, layers: [attention_pool]}
  flavour: {from: pooled, layers: [dense: {units: 64}, relu, dense: {units: 3}]}
  origin: {from: [encoded, pooled], layers: [dense: {units: 64}, relu, dense: {units: 3}]}
loss:
  flavour: softmax_cross_entropy
  origin: {softmax_cross_entropy: {ignore: -1, scale: 0.5}}
optimizer: {adamw: {lr: 1e-4}}
train: {batch: 256, steps: 1000}
