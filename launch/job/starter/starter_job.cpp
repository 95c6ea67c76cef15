#include "launch/job/starter/starter_job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/core/error.hpp"
#include "launch/job/starter/draft.hpp"
#include "launch/job/starter/image_job.hpp"
#include "launch/job/starter/job_text.hpp"
#include "runtime/data/images/image_folder.hpp"
#include "runtime/data/labels/categories.hpp"
#include "runtime/data/reading/data_reader.hpp"
#include "runtime/formats/archives/file_formats.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

// Calls visit(values) for each example of the input, without its padding.
template <class Visit>
void for_each_example(const DataSet& set, Visit visit) {
  const int64_t elements = set.input->example_elements();
  const int64_t steps = set.length ? set.input->example_shape().at(0) : 1;
  const auto chunk = ceil_div<int64_t>(1 << 16, elements);
  for (int64_t first = 0; first < set.examples(); first += chunk) {
    const int64_t count = std::min(chunk, set.examples() - first);
    const std::vector<float> values = set.input->values(first, count);
    const std::vector<float> lengths = values_or(set.length, first, count, 1);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t valid = lengths[i] > 0 ? std::min(steps, static_cast<int64_t>(std::min(lengths[i], 1e9F))) : 0;
      visit(std::span(values).subspan(i * elements, elements / steps * valid));
    }
  }
}

// A gap is NaN, or a category that has none of its values.
int64_t examples_with_gaps(const DataSet& set, const Schema& schema) {
  if (!set.has_gaps && schema.categories.empty()) return 0;
  const std::vector<ExpandedFeature> all = expanded_features(schema);
  int64_t count = 0;
  for_each_example(set, [&](std::span<const float> values) {
    size_t flags = 0;
    for (size_t i = 0; !schema.categories.empty() && i < all.size(); ++i)
      flags += all[i].code && values[i] == 1 ? 1 : 0;
    if (flags < schema.categories.size() ||
        !std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
      ++count;
  });
  return count;
}

// Returns whether there are any.
bool note_gaps(const DataSet& set, const Schema& schema, Draft& draft) {
  const int64_t incomplete = examples_with_gaps(set, schema);
  const int64_t unlabelled = draft.rows - set.examples();
  if (incomplete > 0) {
    draft.guesses.push_back(
        fmt::format("{} of the {} examples have gaps. A missing number becomes the training mean{}.", incomplete,
                    set.examples(), schema.categories.empty() ? "" : ", and a missing category none of its values"));
  }
  if (unlabelled > 0)
    draft.guesses.push_back(fmt::format("{} more row(s) lack a target or a weight, and are dropped.", unlabelled));
  return incomplete > 0 || unlabelled > 0;
}

std::string source_text(const Source& source, const fs::path& folder) {
  if (source.files.empty()) {
    return fmt::format("    input: {}\n    target: {}\n", path_as_yaml(source.input.files[0], folder),
                       path_as_yaml(source.target.files[0], folder));
  }
  constexpr std::array kRemarks{"the features", "what to predict", "one per example", "the valid steps"};
  std::string text = fmt::format("    file: {}\n", path_as_yaml(source.files[0], folder));
  for (size_t role = 0; role < kRoles.size(); ++role) {
    if (const Role& given = source.*kRoles[role])
      text += fmt::format("    {}: {}  # {}\n", kRoleNames[role],
                          given.names.size() == 1 ? as_yaml(given.names[0]) : as_yaml(given.names), kRemarks[role]);
  }
  if (!source.ignore.empty()) text += fmt::format("    ignore: {}  # these are no features\n", as_yaml(source.ignore));
  return text;
}

// With lengths, one whole number for each step is a token.
bool holds_tokens(const DataSet& set) { return set.length && set.input->example_shape().size() == 1; }

std::string embedding_for(const DataSet& set) {
  float greatest = 0;
  for_each_example(set, [&](std::span<const float> tokens) {
    for (const float token : tokens) greatest = std::max(greatest, token);
  });
  return fmt::format("  - embedding: {{vocab: {:.0f}, units: 64}}\n", greatest + 1);
}

std::string recipe_for(const DataSet& set, const DraftHead& head) {
  const size_t rank = set.input->example_shape().size();
  std::string body = "  - dense: {units: 128}\n  - relu\n  - dense: {units: 128}\n  - relu\n";
  std::string last_layer = dense_layer(head);
  if (rank == 3) {
    body = fmt::format(
        "  - conv2d: {{channels: 32, kernel: 3, padding: 1}}\n  - relu\n  - conv2d: {{channels: 64, kernel: 3, "
        "{}padding: 1}}\n  - relu\n{}",
        head.is_at_each_place ? "" : "stride: 2, ", head.is_at_each_place ? "" : "  - flatten\n");
    if (head.is_at_each_place) last_layer = fmt::format("conv2d: {{channels: {}, kernel: 1}}", head.units);
  } else if (rank == 2 || holds_tokens(set)) {
    body = fmt::format("{}  - gru: {{units: 64{}}}\n  - dense: {{units: 64}}\n  - relu\n",
                       holds_tokens(set) ? embedding_for(set) : "", head.is_at_each_place ? "" : ", output: last");
  }
  return recipe(body, last_layer, head, set.examples());
}

// The reader finds labels of text by itself.
bool must_list(const Names& classes, const Draft& draft) {
  if (classes.empty() || !draft.target) return false;
  if (draft.target->kind() == Profile::Kind::text) return draft.hides_its_labels || draft.target->numbers > 0;
  return !count_from_zero(classes);
}

std::string job_for(Draft draft, const fs::path& folder, HostStore& store) {
  const Names classes = draft.target ? classes_of(*draft.target) : Names{};
  const Names listed_classes = must_list(classes, draft) ? classes : Names{};
  const ReadOptions options{
      .dialect = {draft.header}, .missing = {Missing::Action::mean}, .categories = draft.categories};
  DataReader reader(store, options, {.classes = listed_classes});
  const DataSet set = reader.read({draft.source});
  const Schema& schema = reader.schema();
  const Names& found = schema.classes.empty() ? classes : schema.classes;
  const DraftHead head = found.empty() ? head_for_numbers(set) : head_for_classes(found);
  draft.guesses.push_back(head.guess);
  if (!found.empty() && draft.target && draft.target->number_counts.contains(options.ignored_class) &&
      std::ranges::count(found, std::to_string(options.ignored_class)) == 0)
    draft.guesses.push_back(
        fmt::format("A target of {} is no class, and is left out of the loss.", options.ignored_class));
  const bool has_gaps = note_gaps(set, schema, draft);

  std::string text = fmt::format("# {} examples of shape {}.\n", set.examples(), to_text(set.input->example_shape()));
  if (!schema.features.empty()) text += fmt::format("# Features: {}\n", listed(schema.features));
  text += guesses_text(draft.guesses) + "data:\n  train:\n" + source_text(draft.source, folder) +
          held_out_share(set.examples());
  if (draft.header) text += fmt::format("  header: {}\n", *draft.header);
  if (!draft.categories.empty()) text += fmt::format("  categories: {}\n", as_yaml(draft.categories));
  if (!listed_classes.empty()) text += fmt::format("  classes: {}\n", as_yaml(listed_classes));
  if (has_gaps) {
    text += "  missing: mean  # for gaps; or error, drop, or {fill: 0}\n";
  } else if (!schema.columns.empty()) {
    text += "  missing: error  # for gaps; or mean, drop, or {fill: 0}\n";
  }
  const bool scales_targets = head.loss == std::string_view("mse");
  text += fmt::format("  standardize: {}  # scales each feature by its mean and deviation\n",
                      !holds_tokens(set) && (!schema.has_pixels || scales_targets));
  return text + recipe_for(set, head);
}

}  // namespace

std::string starter_job(const fs::path& data, const std::string& target, const fs::path& folder) {
  HostStore store;
  if (is_image_path(data)) return job_for_images(data, target, folder, store);
  const FileKind kind = kind_of_file(data);
  if (kind == FileKind::table) return job_for(draft_for_table(data, target), folder, store);
  return job_for(kind == FileKind::array ? draft_for_array(data, target) : draft_for_archive(data, target, store),
                 folder, store);
}

}  // namespace lockstep
