# Eight equal layers, sized for a core per rank. ddp_step.py has the same model.
data:
  train:
    input: {random: normal, shape: [8192, 64]}
    target: {random: integers, below: 10, shape: [8192]}
model: [dense: {units: 512}, relu, dense: {units: 512}, relu, dense: {units: 512}, relu, dense: {units: 512}, relu,
        dense: {units: 512}, relu, dense: {units: 512}, relu, dense: {units: 512}, relu, dense: {units: 512}, relu,
        dense: {units: 10}]
loss: softmax_cross_entropy
optimizer: {adamw: {lr: 1e-4}}
train: {batch: 2048, steps: 1000}
