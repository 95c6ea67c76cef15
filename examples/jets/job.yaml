# A weighted classifier of ragged sequences: jets with up to 24 tracks each. make_data.py writes the files.
data:
  train: {input: train_tracks.npy, length: train_count.npy, target: train_label.npy, weight: train_weight.npy}
  valid: {input: valid_tracks.npy, length: valid_count.npy, target: valid_label.npy, weight: valid_weight.npy}
model:
  - dense: {units: 32}
  - relu
  - lstm: {units: 64, bidirectional: true, output: last, forget_bias: 1}
  - dense: {units: 1}
loss: {sigmoid_cross_entropy: {normalize: weight}}
optimizer: {adamw: {lr: 3e-3}}
schedule: cosine
train: {batch: 256, epochs: 3}
