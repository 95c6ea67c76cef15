# magic.yaml in five folds, so that every event gets its score from a model that never saw it.
#   lockstep train examples/magic_folds.yaml --out run --set data.train.file=$PWD/magic04.data
#   lockstep predict run --input magic04.data --output scores.csv --probabilities --fold
data:
  train: {file: magic04.data, target: 10}
  folds: {count: 5}
model:
  - dense: {units: 128}
  - relu
  - dense: {units: 128}
  - relu
  - dense: {units: 128}
  - relu
  - dense: {units: 1}
loss: sigmoid_cross_entropy
optimizer: {adamw: {lr: 1e-2}}
schedule: cosine
train: {batch: 512, steps: 600}
