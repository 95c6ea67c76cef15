data: {train: {file: t.csv, target: y}}
model: [dense: {units: 3}]
loss: softmax_cross_entropy
optimizer: {sgd: {lr: 0.1}}
train: {batch: 4, epochs: 1}
