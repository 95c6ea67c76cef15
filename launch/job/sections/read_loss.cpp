#include <fmt/core.h>

#include <algorithm>

#include "launch/job/sections/readers.hpp"
#include "launch/job/yaml/section_options.hpp"

namespace lockstep {
namespace {

Loss read_loss(const Entry& entry, int run_format) {
  const std::vector<std::string> names = names_in(loss_registry());
  Loss loss;
  entry.choice(names, [&](size_t index, Section& keys) {
    SectionOptions options(keys);
    loss = loss_registry().at(names[index])(options);
    const Entry normalize = keys.or_default("normalize", run_format == 1 ? "count" : "mean_weight");
    loss.normalize = static_cast<Normalize>(normalize.one_of({kNormalizeNames.begin(), kNormalizeNames.end()}));
    if (const auto ignore = loss.probabilities ? keys.find("ignore") : std::nullopt)
      loss.ignore = static_cast<int>(ignore->whole({-kLargestWholeNumber, kLargestWholeNumber}));
    if (const auto scale = keys.find("scale")) loss.scale = scale->number(kNotNegative);
  });
  return loss;
}

}  // namespace

std::vector<Head> read_heads(const Entry& root, int run_format) {
  const Entry entry = Section(root).required("loss"), model = Section(root).required("model");
  Names blocks;
  if (model.is_map()) {
    for (const auto& [name, block] : model.named()) blocks.push_back(name.text());
  }
  const auto is_block = [&](const std::string& name) { return std::ranges::count(blocks, name) > 0; };
  if (blocks.empty() || !entry.is_map()) return {{"", read_loss(entry, run_format)}};
  const auto items = entry.named();
  if (const std::string first = items[0].first.text();
      items.size() == 1 && !is_block(first) && loss_registry().contains(first))
    return {{"", read_loss(entry, run_format)}};
  std::vector<Head> heads;
  for (const auto& [name, loss] : items) {
    if (!is_block(name.text())) name.refuse("no block has this name" + suggestion(name.text(), blocks));
    heads.push_back({name.text(), read_loss(loss, run_format)});
  }
  return heads;
}

}  // namespace lockstep
