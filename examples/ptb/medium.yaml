# The medium word model of Zaremba, Sutskever and Vinyals (2014). README.md says how to point it at the data.
data:
  train: {text: ptb.train.txt, tokens: words, steps: 35}
  valid: {text: ptb.valid.txt}
  test: {text: ptb.test.txt}
model:
  - embedding: {units: 650}
  - dropout: {rate: 0.5}
  - lstm: {units: 650, layers: 2, dropout: 0.5, stateful: true}
  - dropout: {rate: 0.5}
  - dense
loss: softmax_cross_entropy
optimizer: {sgd: {lr: 35}}
schedule: {exponential: {factor: 0.8, after_epoch: 6}}
train: {batch: 20, epochs: 39, clip_norm: 0.142857, init: {uniform: 0.05}}
