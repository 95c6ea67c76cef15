#include "launch/job/yaml/job_yaml.hpp"

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>

#include <charconv>

#include "kernels/core/error.hpp"
#include "kernels/core/spec.hpp"
#include "kernels/system/files.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

struct Limits {
  size_t bytes;
  int values;
};
// A run's own job file also has every default, and `fitted`, which names each column and class.
constexpr Limits kOfUsersJob{size_t{4} << 20U, 100'000}, kOfRunsJob{size_t{256} << 20U, 1'000'000};
constexpr int kDeepestNesting = 64;
// For names and paths that YAML's own text cannot hold: those that are not UTF-8, and a carriage return at the end.
constexpr const char* kBinaryTag = "tag:yaml.org,2002:binary";

void for_each_scalar(const YAML::Node& node, void (*change)(YAML::Node)) {
  if (node.IsScalar()) change(node);
  for (const auto& item : node) for_each_scalar(node.IsSequence() ? YAML::Node(item) : item.second, change);
}

void encode_bytes(YAML::Node scalar) {
  const std::string bytes = scalar.Scalar();
  if (as_utf8(bytes) == bytes && !bytes.ends_with('\r')) return;
  scalar = YAML::EncodeBase64(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  scalar.SetTag(kBinaryTag);
}

void decode_bytes(YAML::Node scalar) {
  if (scalar.Tag() != kBinaryTag) return;
  const std::vector<unsigned char> bytes = YAML::DecodeBase64(scalar.Scalar());
  scalar = std::string(bytes.begin(), bytes.end());
  scalar.SetTag("");
}

// A copy without aliases and without line numbers.
YAML::Node expanded(const YAML::Node& node, int depth, int& values, int most) {
  if (depth > kDeepestNesting || ++values > most) {
    throw YAML::Exception(node.Mark(), fmt::format("past the limit of {} levels or {} values", kDeepestNesting, most));
  }
  if (node.IsScalar()) return YAML::Node(node.Scalar());
  YAML::Node copy(node.Type());
  copy.SetStyle(node.Style());
  for (const auto& item : node) {
    if (node.IsSequence()) {
      copy.push_back(expanded(item, depth + 1, values, most));
    } else {
      copy.force_insert(expanded(item.first, depth + 1, values, most), expanded(item.second, depth + 1, values, most));
    }
  }
  return copy;
}

YAML::Node without_lines(const YAML::Node& node, const Limits& limits) {
  int values = 0;
  return expanded(node, 0, values, limits.values);
}

void check_size(const std::string& name, size_t bytes, const Limits& limits) {
  if (bytes > limits.bytes) refuse("{} is past the limit of {} for a job file", name, bytes_to_text(limits.bytes));
}

void apply_override(const YAML::Node& root, const std::string& assignment) {
  const size_t equals = assignment.find('=');
  if (equals == std::string::npos || equals == 0)
    refuse("--set {}: expected a key and a value, such as train.epochs=3", assignment);
  std::vector<std::string> keys;
  boost::split(keys, assignment.substr(0, equals), boost::is_any_of("."));
  YAML::Node node = root;
  for (const std::string& key : keys) {
    if (node.IsSequence()) {
      size_t index = node.size();
      const bool is_number = std::from_chars(key.data(), key.data() + key.size(), index).ptr == key.data() + key.size();
      if (!is_number || index >= node.size())
        refuse("--set {}: '{}' is no index into a list of {}", assignment, key, node.size());
      node.reset(node[index]);
      continue;
    }
    if (node.IsScalar() && node.Scalar() != key)
      refuse("--set {}: the job has '{}' there, not '{}'", assignment, node.Scalar(), key);
    if (node.IsScalar()) node = YAML::Node(YAML::NodeType::Map);
    if (keys.size() == 2 && keys[0] == "train" && (key == "epochs" || key == "steps"))
      node.remove(key == "epochs" ? "steps" : "epochs");
    node.reset(node[key]);
  }
  node = without_lines(YAML::Load(assignment.substr(equals + 1)), kOfUsersJob);
}

[[noreturn]] void refuse_yaml(const std::string& source, const YAML::Exception& error) {
  const bool is_about_alias =
      error.msg.starts_with(YAML::ErrorMsg::UNKNOWN_ANCHOR) || error.msg == YAML::ErrorMsg::ALIAS_NOT_FOUND;
  refuse("{}, line {}: not valid YAML: {}{}", source, error.mark.line + 1, error.msg,
         is_about_alias ? R"(; a pattern that starts with * needs quotes in YAML, as in "*.bias")" : "");
}

void apply_overrides(const YAML::Node& root, const std::vector<std::string>& overrides) {
  for (const std::string& assignment : overrides) {
    try {
      apply_override(root, assignment);
    } catch (const YAML::Exception& error) {
      refuse_yaml("--set " + assignment, error);
    }
  }
}

}  // namespace

Entry parse_overrides(const std::vector<std::string>& overrides) {
  const YAML::Node root(YAML::NodeType::Map);
  apply_overrides(root, overrides);
  return {root, "", "--set"};
}

Entry parse_job(const std::filesystem::path& file, const std::vector<std::string>& overrides) {
  open_to_read(file);
  const std::string source = file.string();
  check_size(source, std::filesystem::file_size(file), kOfRunsJob);
  const std::string text = read_file(file);
  // Before parsing, which takes far more time and memory than the text.
  const Limits& limits = text.find(" fitted:") == std::string::npos ? kOfUsersJob : kOfRunsJob;
  check_size(source, text.size(), limits);
  try {
    const YAML::Node root = YAML::Load(text);
    if (!root.IsMap()) refuse("{} is not a job file: expected the keys data, model, loss, optimizer and train", source);
    without_lines(root, limits);  // refuses aliases that loop or explode
    for_each_scalar(root, decode_bytes);
    apply_overrides(root, overrides);
    return {root, "", file};
  } catch (const YAML::Exception& error) {
    refuse_yaml(source, error);
  }
}

std::string yaml_text(const YAML::Node& node) {
  const YAML::Node copy = without_lines(node, kOfRunsJob);
  for_each_scalar(copy, encode_bytes);
  return YAML::Dump(copy);
}

std::string text_of_job(const Entry& root, const std::filesystem::path& file) {
  try {
    std::string text = yaml_text(root.node()) + "\n";
    check_size(file.string() + ", with its defaults and its columns,", text.size(), kOfRunsJob);
    return text;
  } catch (const YAML::Exception& error) {
    refuse("{}, with its defaults and its columns, is {}", file.string(), error.msg);
  }
}

}  // namespace lockstep
