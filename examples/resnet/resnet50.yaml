# ResNet-50 (He et al. 2016) in torchvision's form, for 1,000 classes. See docs/resnets.md.
# The data is random, so that the job runs as it stands: for your own, replace the whole `data` section.
data:
  shape: [3, 224, 224]
  train:
    input: {random: normal, shape: [256, 3, 224, 224]}
    target: {random: integers, below: 1000, shape: [256]}
model:
  - conv2d: {channels: 64, kernel: 7, stride: 2, padding: 3, bias: false}
  - batch_norm
  - relu
  - max_pool: {kernel: 3, stride: 2, padding: 1}
  # Stage 1
  - residual:
      body: [conv2d: {channels: 64, kernel: 1, bias: false}, batch_norm, relu,
             conv2d: {channels: 64, kernel: 3, padding: 1, bias: false}, batch_norm, relu,
             conv2d: {channels: 256, kernel: 1, bias: false}, batch_norm]
      shortcut: [conv2d: {channels: 256, kernel: 1, bias: false}, batch_norm]
  - relu
  - repeat:
      times: 2
      body:
        - residual:
            body: [conv2d: {channels: 64, kernel: 1, bias: false}, batch_norm, relu,
                   conv2d: {channels: 64, kernel: 3, padding: 1, bias: false}, batch_norm, relu,
                   conv2d: {channels: 256, kernel: 1, bias: false}, batch_norm]
        - relu
  # Stage 2
  - residual:
      body: [conv2d: {channels: 128, kernel: 1, bias: false}, batch_norm, relu,
             conv2d: {channels: 128, kernel: 3, stride: 2, padding: 1, bias: false}, batch_norm, relu,
             conv2d: {channels: 512, kernel: 1, bias: false}, batch_norm]
      shortcut: [conv2d: {channels: 512, kernel: 1, stride: 2, bias: false}, batch_norm]
  - relu
  - repeat:
      times: 3
      body:
        - residual:
            body: [conv2d: {channels: 128, kernel: 1, bias: false}, batch_norm, relu,
                   conv2d: {channels: 128, kernel: 3, padding: 1, bias: false}, batch_norm, relu,
                   conv2d: {channels: 512, kernel: 1, bias: false}, batch_norm]
        - relu
  # Stage 3
  - residual:
      body: [conv2d: {channels: 256, kernel: 1, bias: false}, batch_norm, relu,
             conv2d: {channels: 256, kernel: 3, stride: 2, padding: 1, bias: false}, batch_norm, relu,
             conv2d: {channels: 1024, kernel: 1, bias: false}, batch_norm]
      shortcut: [conv2d: {channels: 1024, kernel: 1, stride: 2, bias: false}, batch_norm]
  - relu
  - repeat:
      times: 5
      body:
        - residual:
            body: [conv2d: {channels: 256, kernel: 1, bias: false}, batch_norm, relu,
                   conv2d: {channels: 256, kernel: 3, padding: 1, bias: false}, batch_norm, relu,
                   conv2d: {channels: 1024, kernel: 1, bias: false}, batch_norm]
        - relu
  # Stage 4
  - residual:
      body: [conv2d: {channels: 512, kernel: 1, bias: false}, batch_norm, relu,
             conv2d: {channels: 512, kernel: 3, stride: 2, padding: 1, bias: false}, batch_norm, relu,
             conv2d: {channels: 2048, kernel: 1, bias: false}, batch_norm]
      shortcut: [conv2d: {channels: 2048, kernel: 1, stride: 2, bias: false}, batch_norm]
  - relu
  - repeat:
      times: 2
      body:
        - residual:
            body: [conv2d: {channels: 512, kernel: 1, bias: false}, batch_norm, relu,
                   conv2d: {channels: 512, kernel: 3, padding: 1, bias: false}, batch_norm, relu,
                   conv2d: {channels: 2048, kernel: 1, bias: false}, batch_norm]
        - relu
  - global_avg_pool
  - dense: {units: 1000}
loss: {softmax_cross_entropy: {label_smoothing: 0.1}}
optimizer: {sgd: {lr: 0.1, momentum: 0.9, weight_decay: 1e-4, decay_norms_and_biases: false}}
schedule: cosine
train: {batch: 256, epochs: 90}
