// Everything that a program needs to build, train and apply a model. See docs/library.md.
#pragma once

#include "kernels/core/error.hpp"
#include "launch/job/job_file.hpp"
#include "launch/run_ranks.hpp"
#include "layers/catalog/basic.hpp"
#include "layers/catalog/image.hpp"
#include "layers/catalog/losses.hpp"
#include "layers/catalog/sequence.hpp"
#include "layers/graph/gradients.hpp"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/embedding.hpp"
#include "layers/ops/linear.hpp"
#include "layers/ops/reshape.hpp"
#include "runtime/train/generator.hpp"
#include "runtime/train/predictor.hpp"
#include "runtime/train/trainer.hpp"
