data: {train: {file: "*.csv", target: label}, valid: other.csv, balance: true}
model: [dense: {units: 4}]
loss: softmax_cross_entropy
optimizer: {sgd: {lr: 0.5}}
train: {batch: 8, epochs: 3}
