#include "launch/job/starter/image_job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <set>

#include "kernels/core/error.hpp"
#include "launch/job/starter/job_text.hpp"
#include "runtime/data/images/image_folder.hpp"
#include "runtime/data/reading/data_reader.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

// The first folder in `root` that is named as that set, and holds folders itself.
std::optional<fs::path> folder_of_set(const fs::path& root, SetKind kind) {
  std::error_code ignored;
  const auto is_folder = [&](const fs::directory_entry& entry) { return entry.is_directory(ignored); };
  for (const fs::path& path : std::set<fs::path>(fs::directory_iterator(root, ignored), {})) {
    if (set_named(path.filename().string()) == kind &&
        std::ranges::any_of(fs::directory_iterator(path, ignored), is_folder))
      return path;
  }
  return std::nullopt;
}

DraftHead head_for_folders(const Names& classes, const fs::path& train) {
  if (classes.size() < 2) {
    refuse("{} needs a folder of images for each of at least two classes, or a table of labels as --target",
           train.string());
  }
  if (std::ranges::all_of(classes, [](const std::string& name) { return set_named(name).has_value(); })) {
    refuse(
        "the folders {} of {} are named as sets, not as classes; sort each one's images into a folder for each class",
        listed(classes), train.string());
  }
  return head_for_classes(classes);
}

// Empty unless the labels are one number for each image, and those look like codes.
Names numbered_classes(const DataSet& set) {
  if (set.target->example_elements() > 1) return {};
  std::vector<double> labels(set.examples());
  set.target->read_exact(0, set.examples(), labels.data());
  Profile profile(set.target->name(), "");
  for (const double label : labels) profile.add_number(label);
  return classes_of(profile);
}

}  // namespace

std::string job_for_images(const fs::path& root, const fs::path& labels, const fs::path& folder, HostStore& store) {
  constexpr int64_t kLargestSide = 64;
  const auto set_in = [&](const fs::path& path) {
    return fmt::format("\n    folder: {}", path_as_yaml(path, folder)) +
           (labels.empty() ? "" : "\n    target: " + path_as_yaml(labels, folder));
  };
  const std::optional<fs::path> split = folder_of_set(root, SetKind::train);
  const fs::path train = split.value_or(root);
  DataReader reader(store);
  const DataSet set =
      reader.read({{.input = {.files = {train}}, .target = {.files = labels.empty() ? Paths{} : Paths{labels}}}});
  const bool are_numbers = !labels.empty() && reader.schema().classes.empty();
  const Names classes = are_numbers ? numbered_classes(set) : reader.schema().classes;
  const DraftHead head = labels.empty()    ? head_for_folders(classes, train)
                         : classes.empty() ? head_for_numbers(set)
                                           : head_for_classes(classes);
  const Shape first = set.input->example_shape();
  const int64_t side = std::min({first[1], first[2], kLargestSide});

  std::string text =
      fmt::format("# {} images.\n{}data:\n  train:{}\n", set.examples(), guesses_text({head.guess}), set_in(train));
  const std::optional<fs::path> valid = folder_of_set(root, SetKind::valid);
  text += split && valid ? fmt::format("  valid:{}\n", set_in(*valid)) : held_out_share(set.examples());
  if (are_numbers && !count_from_zero(classes)) text += fmt::format("  classes: {}\n", as_yaml(classes));
  text += fmt::format(R"(  images: {{size: {}}}  # each is resized, and cut to this square
  augment: [random_crop: {{padding: {}}}]  # add flip, if a mirror image has the same class
  standardize: true  # scales each channel by its mean and deviation
)",
                      side, side / 8);
  std::string body;
  for (const int channels : {32, 64, 128}) {
    body += fmt::format("  - conv2d: {{channels: {}, kernel: 3, stride: 2, padding: 1, bias: false}}\n", channels) +
            "  - batch_norm\n  - relu\n";
  }
  return text + recipe(body + "  - global_avg_pool\n", dense_layer(head), head, set.examples());
}

}  // namespace lockstep
