// The layers and losses that a job file can name. A program may add its own before it reads a job.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "layers/catalog/losses.hpp"
#include "layers/model/layer.hpp"
#include "layers/model/options.hpp"

namespace lockstep {

template <class Made>
using Registry = std::map<std::string, std::function<Made(Options&)>>;

Registry<Layer>& layer_registry();
Registry<Loss>& loss_registry();
// Whether the program has changed either.
bool has_own_layers_or_losses();

}  // namespace lockstep
