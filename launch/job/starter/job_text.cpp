#include "launch/job/starter/job_text.hpp"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "launch/job/yaml/job_yaml.hpp"

namespace lockstep {

std::string as_yaml(const std::string& text) { return yaml_text(YAML::Node(text)); }

std::string as_yaml(const Names& names) {
  YAML::Node node(names);
  node.SetStyle(YAML::EmitterStyle::Flow);
  return yaml_text(node);
}

std::string path_as_yaml(const std::filesystem::path& path, const std::filesystem::path& folder) {
  return as_yaml((path.is_absolute() ? path : std::filesystem::proximate(path, folder)).string());
}

std::string guesses_text(const Names& guesses) {
  std::string text = "# Guesses:\n";
  for (const std::string& guess : guesses) text += fmt::format("# - {}\n", guess);
  return text;
}

std::string held_out_share(int examples) {
  constexpr int kFewest = 5;
  return examples < kFewest ? "" : "  valid: 0.2  # a random fifth is held out, and scored after each epoch\n";
}

std::string recipe(const std::string& body, const std::string& last_layer, const DraftHead& head, int examples) {
  return fmt::format(R"(model:
{}  - {}  # {}
loss: {}
optimizer: {{adamw: {{lr: 3e-3}}}}  # lower the rate if the loss jumps about
schedule: cosine  # the rate falls to 0 over the run
train:
  batch: {}  # over all ranks together
  epochs: 30
)",
                     body, last_layer, head.remark, head.loss, std::clamp(examples / 32, 8, 256));
}

std::string dense_layer(const DraftHead& head) { return fmt::format("dense: {{units: {}}}", head.units); }

}  // namespace lockstep
