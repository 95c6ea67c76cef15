# The large word model of Zaremba, Sutskever and Vinyals (2014). README.md says how to point it at the data.
data:
  train: {text: ptb.train.txt, tokens: words, steps: 35}
  valid: {text: ptb.valid.txt}
  test: {text: ptb.test.txt}
model:
  - embedding: {units: 1500}
  - dropout: {rate: 0.65}
  - lstm: {units: 1500, layers: 2, dropout: 0.65, stateful: true}
  - dropout: {rate: 0.65}
  - dense
loss: softmax_cross_entropy
optimizer: {sgd: {lr: 35}}
schedule: {exponential: {factor: 0.869565, after_epoch: 14}}
train: {batch: 20, epochs: 55, clip_norm: 0.285714, init: {uniform: 0.04}}
