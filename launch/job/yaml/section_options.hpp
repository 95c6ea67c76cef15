#pragma once

#include "launch/job/yaml/section.hpp"
#include "layers/catalog/registry.hpp"

namespace lockstep {

// A section of a job file, as the registries of layers and losses read it.
class SectionOptions : public Options {
 public:
  explicit SectionOptions(Section& keys) : keys_(keys) {}

  bool has(const std::string& key) override { return keys_.find(key).has_value(); }
  int whole(const std::string& key, std::optional<int> fallback, const Range& range) override;
  float number(const std::string& key, std::optional<float> fallback, const Range& range) override;
  bool flag(const std::string& key, bool fallback) override { return keys_.flag(key, fallback); }
  std::string text(const std::string& key) override { return keys_.required(key).text(); }
  size_t one_of(const std::string& key, const std::string& fallback, const std::vector<std::string>& known) override;
  std::array<int, 2> size(const std::string& key, std::optional<std::string> fallback, const Range& range) override;

 private:
  Section& keys_;
};

template <class Made>
std::vector<std::string> names_in(const Registry<Made>& registry) {
  std::vector<std::string> names;
  for (const auto& entry : registry) names.push_back(entry.first);
  return names;
}

}  // namespace lockstep
