data: {train: {file: input.h5, target: jets/y}}
model: [dense: {units: 1}]
loss: sigmoid_cross_entropy
optimizer: {sgd: {lr: 0.5}}
train: {batch: 4, epochs: 3}
