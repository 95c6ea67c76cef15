# CIFAR-10 (Alex Krizhevsky, 2009) with its usual augmentation. Save its images beside this file, in a folder for each
# class: cifar10/train/airplane/0001.png and so on.
data:
  train: {folder: cifar10/train}
  valid: {folder: cifar10/test}
  augment: [random_crop: {padding: 4}, flip]
  standardize: true
model:
  - conv2d: {channels: 32, kernel: 3, padding: 1}
  - relu
  - max_pool: {kernel: 2}
  - conv2d: {channels: 64, kernel: 3, padding: 1}
  - relu
  - max_pool: {kernel: 2}
  - conv2d: {channels: 128, kernel: 3, padding: 1}
  - relu
  - max_pool: {kernel: 2}
  - flatten
  - dense: {units: 256}
  - relu
  - dense: {units: 10}
loss: softmax_cross_entropy
optimizer: {adamw: {lr: 3e-3}}
schedule: cosine
train: {batch: 512, epochs: 30}
