// A model as a graph of named blocks, each a list of layers.
#pragma once

#include <string>
#include <vector>

#include "layers/catalog/join.hpp"

namespace lockstep::nn {

// What blocks call the input of a set that does not name its inputs.
inline constexpr const char* kUnnamedInput = "input";

struct Block {
  std::string name;
  std::vector<std::string> from;  // inputs and other blocks
  std::vector<Layer> layers{};
  Join join = Join::concatenate;
  std::string origin{};  // where it was written, which messages start with
};

// They may come in any order. Refuses a cycle. A head with the empty name is the one block that no other takes.
Layer blocks(const std::vector<Block>& given);

// Refuses a name that stands for nothing, and an input or a block that none of the `heads` depends on.
void check_wiring(const std::vector<Block>& blocks, const std::vector<std::string>& inputs,
                  const std::vector<std::string>& heads, const std::string& origin = "the model");

}  // namespace lockstep::nn
