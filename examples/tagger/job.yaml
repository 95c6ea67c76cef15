# A jet tagger with two heads: each jet's flavour, and each track's origin. make_data.py writes the files.
# The field `valid` of `tracks` marks the tracks that exist, and an origin of -1 is not known.
data:
  train:
    file: train.h5
    inputs: {jet: [jets/pt, jets/eta], tracks: [tracks/d0, tracks/z0, tracks/pt_share, tracks/dr]}
    targets: {flavour: jets/flavour, origin: tracks/origin}
    weight: jets/weight
  valid: valid.h5
  standardize: true
model:
  encoded:
    from: [tracks, jet]
    layers:
      - dense: {units: 64}
      - repeat:
          times: 2
          body:
            - residual: {body: [layer_norm, attention: {heads: 4}]}
            - residual: {body: [layer_norm, dense: {units: 128}, gelu, dense: {units: 64}]}
      - layer_norm
  pooled: {from: encoded, layers: [attention_pool]}
  flavour: {from: pooled, layers: [dense: {units: 64}, relu, dense: {units: 3}]}
  origin: {from: [encoded, pooled], layers: [dense: {units: 64}, relu, dense: {units: 3}]}
loss:
  flavour: softmax_cross_entropy
  origin: {softmax_cross_entropy: {ignore: -1, scale: 0.5}}
optimizer: {adamw: {lr: 3e-3}}
schedule: cosine
train: {batch: 256, epochs: 3}
