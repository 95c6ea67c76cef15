# The jets of job.yaml as sets: with no positions, the order of the tracks does not matter.
data:
  train: {input: train_tracks.npy, length: train_count.npy, target: train_label.npy, weight: train_weight.npy}
  valid: {input: valid_tracks.npy, length: valid_count.npy, target: valid_label.npy, weight: valid_weight.npy}
model:
  - dense: {units: 32}
  - repeat:
      times: 2
      body:
        - residual: {body: [layer_norm, attention: {heads: 4}]}
        - residual: {body: [layer_norm, dense: {units: 64}, gelu, dense: {units: 32}]}
  - layer_norm
  - sequence_mean
  - dense: {units: 1}
loss: {sigmoid_cross_entropy: {normalize: weight}}
optimizer: {adamw: {lr: 3e-3}}
schedule: cosine
train: {batch: 256, epochs: 3}
