data: {train: {file: input.npz, input: x, target: y}}
model: [conv2d: {channels: 2, kernel: 1}]
loss: softmax_cross_entropy
optimizer: {sgd: {lr: 0.5}}
train: {batch: 4, epochs: 3}
