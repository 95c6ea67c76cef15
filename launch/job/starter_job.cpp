#include "launch/job/starter_job.hpp"

#include <boost/algorithm/string/predicate.hpp>
#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "kernels/core/error.hpp"
#include "launch/job/job_yaml.hpp"
#include "runtime/data/data_reader.hpp"
#include "runtime/data/image_folder.hpp"
#include "runtime/formats/archive.hpp"
#include "runtime/formats/names.hpp"
#include "runtime/formats/table_reader.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

// The first of `names` that is one of the `usual` ones, which go from the likeliest down.
Names usual_name(const Names& names, const Names& usual) {
  for (const std::string& word : usual) {
    const auto found =
        std::ranges::find_if(names, [&](const std::string& name) { return is_same_name(leaf_of(name), word); });
    if (found != names.end()) return {*found};
  }
  return {};
}

Source guess_by_names(const fs::path& file, const Names& names, const std::string& target) {
  Source source{{file}};
  source.target.names =
      !target.empty()
          ? Names{target}
          : usual_name(names, {"label", "labels", "target", "targets", "class", "is_signal", "signal", "y"});
  source.weight.names = usual_name(names, {"weight", "weights", "event_weight", "w"});
  return source;
}

bool is_id(const std::string& name) {
  return boost::iends_with(name, "_id") || !usual_name({name}, {"id", "index", "event", "eventid", "eventnumber",
                                                                "event_number", "run", "runnumber", "run_number"})
                                                .empty();
}

void ignore_unless_used(Source& source, const std::string& name) {
  if (source.target.names != Names{name} && source.weight.names != Names{name}) source.ignore.push_back(name);
}

Source guess_for_table(const fs::path& file, const std::string& target) {
  const TableReader table(file, {}, {});
  const TableLayout& layout = table.layout();
  Source source = guess_by_names(file, layout.names, target.empty() ? "" : layout.names[table.find(target)]);
  if (!source.target) source.target.names = {layout.names.back()};
  for (size_t i = 0; i < table.width(); ++i) {
    if (!layout.names[i].empty() && (!layout.holds_numbers[i] || is_id(layout.names[i])))
      ignore_unless_used(source, layout.names[i]);
  }
  return source;
}

// The input is the largest array, with its fellow fields, unless all arrays are columns.
Source guess_for_archive(const fs::path& file, const std::string& target, HostStore& store) {
  const auto archive = open_archive(file, store);
  Source source = guess_by_names(file, archive->all_keys(), target);
  if (!source.target)
    refuse("{} holds {}; say with --target which is the target", file.string(), listed(archive->all_keys()));
  source.length.names = usual_name(archive->keys(), {"length", "lengths"});
  std::map<std::string, Shape> shapes;
  std::string largest;
  for (const std::string& key : archive->keys()) {
    const ArrayHeader header{archive->at(key).field.encoding, archive->at(key).shape()};
    if (header.encoding.is_text() || is_id(key)) ignore_unless_used(source, key);
    if (header.shape.size() < 2 || key == source.target.names[0] || leaf_of(key) == "valid") continue;
    shapes[key] = header.shape;
    if (largest.empty() || element_count(header.shape) > element_count(shapes[largest])) largest = key;
  }
  if (largest.empty()) return source;
  if (const std::string& records = archive->at(largest).records; !records.empty()) source.input.names = {records};
  // With lengths, each array [N, T] is one feature of the steps.
  for (const auto& [key, shape] : shapes) {
    if (source.length && !archive->is_field(key) && key != largest && shape.size() == 2 && shape == shapes[largest])
      source.input.names.push_back(key);
  }
  return source;
}

template <class Value>
std::string as_yaml(const Value& value) {
  YAML::Node node(value);
  node.SetStyle(YAML::EmitterStyle::Flow);
  return yaml_text(node);
}

std::string as_seen_from(const fs::path& folder, const fs::path& path) {
  return (path.is_absolute() ? path : fs::proximate(path, folder)).string();
}

std::string describe_source(const Source& source, const fs::path& folder) {
  const auto path_of = [&](const Paths& files) { return as_yaml(as_seen_from(folder, files[0])); };
  if (source.files.empty())
    return fmt::format("    input: {}\n    target: {}\n", path_of(source.input.files), path_of(source.target.files));
  constexpr std::array kRemarks{"the features", "what to predict; check this guess", "one per example",
                                "the valid steps"};
  std::string text = fmt::format("    file: {}\n", path_of(source.files));
  for (size_t role = 0; role < kRoles.size(); ++role) {
    if (const Role& given = source.*kRoles[role])
      text += fmt::format("    {}: {}  # {}\n", kRoleNames[role],
                          given.names.size() == 1 ? as_yaml(given.names[0]) : as_yaml(given.names), kRemarks[role]);
  }
  if (!source.ignore.empty())
    text += fmt::format("    ignore: {}  # ids and text are no features\n", as_yaml(source.ignore));
  return text;
}

struct Head {
  size_t units;
  const char* loss;
  std::string remark;
  Names classes{};  // if the job must list them
};

// A few different whole numbers are classes.
Head choose_head(const Column& target, const Names& classes) {
  constexpr size_t kMostNumbered = 20;
  const auto classify = [](const Names& names) -> Head {
    if (names.size() == 2)
      return {1, "sigmoid_cross_entropy", fmt::format("the logit of {} against {}", shown(names[1]), shown(names[0]))};
    return {names.size(), "softmax_cross_entropy", "a logit for each of " + listed(names)};
  };
  if (classes.size() > 1) return classify(classes);
  std::set<float> values;
  for (const float value : target.values(0, target.examples())) {
    if (target.example_elements() > 1 || value != std::floor(value) || values.size() > kMostNumbered)
      return {static_cast<size_t>(target.example_elements()), "mse", "the predicted target"};
    values.insert(value);
  }
  if (values.size() < 2) refuse("{} is the same in every row; name the target with --target", target.name());
  Names names;
  for (const float value : values) names.push_back(fmt::format("{}", value));
  Head head = classify(names);
  if (*values.begin() != 0 || *values.rbegin() != static_cast<float>(values.size() - 1)) head.classes = names;
  return head;
}

const char* body_for(const Shape& example) {
  if (example.size() == 2) return "  - gru: {units: 64, output: last}\n  - dense: {units: 64}\n  - relu\n";
  if (example.size() == 3)
    return "  - conv2d: {channels: 32, kernel: 3, padding: 1}\n  - relu\n  - conv2d: {channels: 64, kernel: 3, stride: "
           "2, padding: 1}\n  - relu\n  - flatten\n";
  return "  - dense: {units: 128}\n  - relu\n  - dense: {units: 128}\n  - relu\n";
}

// All sections but `data`.
std::string recipe(const std::string& body, const Head& head, int examples) {
  return fmt::format(R"(model:
{}  - dense: {{units: {}}}  # {}
loss: {}
optimizer: {{adamw: {{lr: 3e-3}}}}  # lower the rate if the loss jumps about
schedule: cosine  # the rate falls to 0 over the run
train:
  batch: {}  # over all ranks together
  epochs: 30
)",
                     body, head.units, head.remark, head.loss, std::clamp(examples / 32, 8, 256));
}

constexpr const char* kHeldOutShare = "  valid: 0.2  # a random fifth is held out, and scored after each epoch\n";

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

// `root` holds a folder for each class, or else `train` and other sets that do.
std::string job_for_images(const fs::path& root, const fs::path& folder, HostStore& store) {
  constexpr int64_t kLargestSide = 64;
  const auto set_in = [&](const fs::path& path) {
    return as_yaml(std::map<std::string, std::string>{{"folder", as_seen_from(folder, path)}});
  };
  const std::optional<fs::path> split = folder_of_set(root, SetKind::train);
  const fs::path train = split.value_or(root);
  DataReader reader(store);
  const DataSet set = reader.read({{.input = {.files = {train}}}});
  const Names& classes = reader.schema().classes;
  if (classes.size() < 2) refuse("{} needs a folder of images for each of at least two classes", train.string());
  if (std::ranges::all_of(classes, [](const std::string& name) { return set_named(name).has_value(); })) {
    refuse(
        "the folders {} of {} are named as sets, not as classes; sort each one's images into a folder for each class",
        listed(classes), train.string());
  }
  const Shape first = set.input->example_shape();
  const int64_t side = std::min({first[1], first[2], kLargestSide});

  std::string text = fmt::format("# {} images.\ndata:\n  train: {}\n", set.examples(), set_in(train));
  const std::optional<fs::path> valid = folder_of_set(root, SetKind::valid);
  text += split && valid ? fmt::format("  valid: {}\n", set_in(*valid)) : kHeldOutShare;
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
  return text + recipe(body + "  - global_avg_pool\n", choose_head(*set.target, classes), set.examples());
}

}  // namespace

std::string starter_job(const fs::path& data, const std::string& target, const fs::path& folder) {
  HostStore store;
  if (is_image_path(data)) {
    if (!target.empty()) refuse("the classes of images are the names of their folders; drop --target");
    return job_for_images(data, folder, store);
  }
  const FileKind kind = kind_of_file(data);
  if (kind == FileKind::array && target.empty())
    refuse("{} is a single array; name the file of its targets with --target", data.string());
  const Source source = kind == FileKind::table   ? guess_for_table(data, target)
                        : kind == FileKind::array ? Source{.input = {.files = {data}}, .target = {.files = {target}}}
                                                  : guess_for_archive(data, target, store);
  DataReader reader(store, {.missing = {Missing::Action::drop}});
  const DataSet set = reader.read({source});
  const Schema& schema = reader.schema();
  const Head head = choose_head(*set.target, schema.classes);

  std::string text = fmt::format("# {} examples of shape {}.\n", set.examples(), to_text(set.input->example_shape()));
  if (!schema.features.empty()) text += fmt::format("# Features: {}\n", listed(schema.features));
  text += "data:\n  train:\n" + describe_source(source, folder) + kHeldOutShare;
  text += fmt::format("  standardize: {}  # scales each feature by its mean and deviation\n", !schema.has_pixels);
  if (!head.classes.empty()) text += fmt::format("  classes: {}\n", as_yaml(head.classes));
  if (kind == FileKind::table) text += "  missing: error  # for cells without a number; or drop, or {fill: 0}\n";
  return text + recipe(body_for(set.input->example_shape()), head, set.examples());
}

}  // namespace lockstep
