data:
  train: {text: text.txt, tokens: words, steps: 3}
  valid: {text: text.txt}
model: [embedding: {units: 3}, lstm: {units: 3, stateful: true}, dropout: {rate: 0.2}, dense]
loss: softmax_cross_entropy
optimizer: {adam: {lr: 0.05}}
schedule: {cosine: {warmup: 2}}
train: {batch: 3, epochs: 2, checkpoint_every: 7}
