# A U-Net that marks each pixel as background, disc or square. make_data.py writes the folders.
data:
  train: {folder: train/images, target: train/masks}
  valid: {folder: valid/images, target: valid/masks}
  augment: [random_crop: {padding: 4}, flip]
model:
  fine: {from: input, layers: [conv2d: {channels: 16, kernel: 3, padding: 1}, group_norm: {groups: 4}, relu]}
  middle:
    from: fine
    layers: [max_pool: {kernel: 2}, conv2d: {channels: 32, kernel: 3, padding: 1}, group_norm: {groups: 4}, relu]
  coarse:
    from: middle
    layers:
      - max_pool: {kernel: 2}
      - repeat: {times: 2, body: [conv2d: {channels: 64, kernel: 3, padding: 1}, group_norm: {groups: 4}, relu]}
      - conv_transpose2d: {channels: 32, kernel: 2, stride: 2}
  rising:
    from: [middle, coarse]
    layers:
      - conv2d: {channels: 32, kernel: 3, padding: 1}
      - group_norm: {groups: 4}
      - relu
      - conv_transpose2d: {channels: 16, kernel: 2, stride: 2}
  mask:
    from: [fine, rising]
    layers:
      - conv2d: {channels: 16, kernel: 3, padding: 1}
      - group_norm: {groups: 4}
      - relu
      - conv2d: {channels: 3, kernel: 1}
loss: softmax_cross_entropy
optimizer: {adamw: {lr: 5e-3}}
schedule: cosine
train: {batch: 16, epochs: 6}
