# The small word model of Zaremba, Sutskever and Vinyals (2014). README.md says how to point it at the data.
data:
  train: {text: ptb.train.txt, tokens: words, steps: 20}
  valid: {text: ptb.valid.txt}
  test: {text: ptb.test.txt}
model:
  - embedding: {units: 200}
  - lstm: {units: 200, layers: 2, stateful: true}
  - dense
loss: softmax_cross_entropy
optimizer: {sgd: {lr: 20}}
schedule: {exponential: {factor: 0.5, after_epoch: 4}}
train: {batch: 20, epochs: 13, clip_norm: 0.25, init: {uniform: 0.1}}
