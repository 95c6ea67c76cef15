data: {train: {file: input.csv, target: price, weight: w}, valid: 0.25}
model: [dense: {units: 1}]
loss: mse
optimizer: {adam: {lr: 9}}
train: {batch: 9, epochs: 3, early_stop: {patience: 9}}
