# Forecasts a town's power load 1, 6 and 24 hours ahead, from the last two days. make_data.py writes the table.
# The last fifth of the time validates.
data:
  train: {file: load.csv, input: [load, temperature, is_weekend], target: load}
  valid: 0.2
  window: {steps: 48, ahead: [1, 6, 24]}
model:
  - conv1d: {channels: 32, kernel: 4, stride: 2}
  - relu
  - gru: {units: 64, output: last}
  - dense: {units: 3}
loss: mse
optimizer: {adamw: {lr: 5e-3}}
schedule: cosine
train: {batch: 128, epochs: 8}
