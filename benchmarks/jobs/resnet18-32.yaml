# ResNet-18 on 32 x 32 images, with a 3 x 3 first layer and no max pool.
data:
  train:
    input: {random: normal, shape: [1024, 3, 32, 32]}
    target: {random: integers, below: 10, shape: [1024]}
model:
  - conv2d: {channels: 64, kernel: 3, padding: 1, bias: false}
  - batch_norm
  - relu
  # Stage 1
  - repeat:
      times: 2
      body:
        - residual:
            body: [conv2d: {channels: 64, kernel: 3, padding: 1, bias: false}, batch_norm, relu,
                   conv2d: {channels: 64, kernel: 3, padding: 1, bias: false}, batch_norm]
        - relu
  # Stage 2
  - residual:
      body: [conv2d: {channels: 128, kernel: 3, stride: 2, padding: 1, bias: false}, batch_norm, relu,
             conv2d: {channels: 128, kernel: 3, padding: 1, bias: false}, batch_norm]
      shortcut: [conv2d: {channels: 128, kernel: 1, stride: 2, bias: false}, batch_norm]
  - relu
  - residual:
      body: [conv2d: {channels: 128, kernel: 3, padding: 1, bias: false}, batch_norm, relu,
             conv2d: {channels: 128, kernel: 3, padding: 1, bias: false}, batch_norm]
  - relu
  # Stage 3
  - residual:
      body: [conv2d: {channels: 256, kernel: 3, stride: 2, padding: 1, bias: false}, batch_norm, relu,
             conv2d: {channels: 256, kernel: 3, padding: 1, bias: false}, batch_norm]
      shortcut: [conv2d: {channels: 256, kernel: 1, stride: 2, bias: false}, batch_norm]
  - relu
  - residual:
      body: [conv2d: {channels: 256, kernel: 3, padding: 1, bias: false}, batch_norm, relu,
             conv2d: {channels: 256, kernel: 3, padding: 1, bias: false}, batch_norm]
  - relu
  # Stage 4
  - residual:
      body: [conv2d: {channels: 512, kernel: 3, stride: 2, padding: 1, bias: false}, batch_norm, relu,
             conv2d: {channels: 512, kernel: 3, padding: 1, bias: false}, batch_norm]
      shortcut: [conv2d: {channels: 512, kernel: 1, stride: 2, bias: false}, batch_norm]
  - relu
  - residual:
      body: [conv2d: {channels: 512, kernel: 3, padding: 1, bias: false}, batch_norm, relu,
             conv2d: {channels: 512, kernel: 3, padding: 1, bias: false}, batch_norm]
  - relu
  - global_avg_pool
  - dense: {units: 10}
loss: softmax_cross_entropy
optimizer: {adamw: {lr: 1e-4}}
train: {batch: 512, steps: 1000}
