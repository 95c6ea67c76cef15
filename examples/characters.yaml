# A character model of any text. Every Debian and Ubuntu system has the one named here; for your own, add
#   --set data.train.text=/path/to/book.txt
# Then: lockstep generate RUN --prompt "The "
data:
  train: {text: /usr/share/common-licenses/GPL-3, tokens: bytes, steps: 64}
model:
  - embedding: {units: 64}
  - gru: {units: 256, layers: 2, dropout: 0.1, stateful: true}
  - dense
loss: softmax_cross_entropy
optimizer: {adamw: {lr: 3e-3}}
schedule: {cosine: {warmup: 20}}
train: {batch: 16, steps: 1000, clip_norm: 1}
