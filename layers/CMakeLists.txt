lockstep_library(layers
  catalog/basic.cpp
  catalog/image.cpp
  catalog/losses.cpp
  catalog/sequence.cpp
  graph/gradients.cpp
  graph/graph.cpp
  model/layer.cpp
  model/parameters.cpp
  ops/elementwise.cpp
  ops/embedding.cpp
  ops/image.cpp
  ops/linear.cpp
  ops/recurrence.cpp
  ops/reshape.cpp
  ops/softmax.cpp
)
target_link_libraries(lockstep_layers PUBLIC lockstep_kernels PRIVATE ZLIB::ZLIB)
