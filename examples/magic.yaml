# Gamma rays (g) against hadrons (h) in the MAGIC telescope: magic04.data of the UCI Machine Learning Repository.
#   lockstep train examples/magic.yaml --out run --set data.train.file=$PWD/magic04.data
data:
  train: {file: magic04.data, target: 10}
  valid: 0.2
model:
  - dense: {units: 128}
  - relu
  - dense: {units: 128}
  - relu
  - dense: {units: 128}
  - relu
  - dense: {units: 1}
loss: sigmoid_cross_entropy
optimizer: {adamw: {lr: 3e-3}}
schedule: cosine
train: {batch: 256, epochs: 30}
