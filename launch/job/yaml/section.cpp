#include "launch/job/yaml/section.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <numeric>
#include <set>

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (std::tolower(letter) == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

bool resembles(const std::string& word, const std::string& known) {
  const bool extends = std::min(word.size(), known.size()) >= 4 &&
                       (word.find(known) != std::string::npos || known.find(word) != std::string::npos);
  return extends || edit_distance(word, known) <= (known.size() + 2) / 3;
}

}  // namespace

std::string suggestion(const std::string& word, const std::vector<std::string>& known) {
  if (known.empty()) return "; it takes no options";
  const std::string& nearest = *std::ranges::min_element(known, {}, [&](const std::string& other) {
    return std::pair(!resembles(word, other), edit_distance(word, other));
  });
  return resembles(word, nearest) ? fmt::format("; did you mean '{}'?", nearest)
                                  : fmt::format("; known are {}", fmt::join(known, ", "));
}

std::string Entry::place() const {
  const YAML::Mark mark = node_.Mark();
  return fmt::format("{}{}{}", file_.string(), mark.is_null() ? "" : fmt::format(", line {}", mark.line + 1),
                     path_.empty() ? "" : ": " + path_);
}

void Entry::refuse(const std::string& problem) const { lockstep::refuse("{}: {}", place(), problem); }

std::string Entry::shown() const {
  return node_.IsScalar() ? fmt::format("'{}'", node_.Scalar()) : is_map() ? "a map" : is_list() ? "a list" : "nothing";
}

std::string Entry::text() const {
  if (!node_.IsScalar() || node_.Scalar().empty()) refuse("expected a name, but found " + shown());
  return node_.Scalar();
}

bool Entry::flag() const {
  bool value = false;
  if (!YAML::convert<bool>::decode(node_, value)) refuse("expected true or false, but found " + shown());
  return value;
}

template <class Number>
Number Entry::parsed(const char* kind, const Range& range) const {
  std::string digits = node_.IsScalar() ? node_.Scalar() : "";
  std::erase(digits, '_');
  double value = 0;
  const char* last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data() + (digits.starts_with('+') ? 1 : 0), last, value);
  if (std::is_floating_point_v<Number> && std::abs(value) < 1e38) value = static_cast<float>(value);
  const bool fits = (range.excludes_least ? value > range.least : value >= range.least) &&
                    (range.excludes_greatest ? value < range.greatest : value <= range.greatest);
  if (error != std::errc{} || end != last || !fits || static_cast<double>(static_cast<Number>(value)) != value) {
    const bool hides_top = range.greatest >= kPositive.greatest && value <= range.greatest;
    refuse(fmt::format(
        "expected a {} {} {}{}, but found {}", kind, range.excludes_least ? "above" : "of at least", range.least,
        hides_top ? "" : fmt::format(" and {} {}", range.excludes_greatest ? "below" : "at most", range.greatest),
        shown()));
  }
  return static_cast<Number>(value);
}

int64_t Entry::whole(const Range& range) const { return parsed<int64_t>("whole number", range); }
float Entry::number(const Range& range) const { return parsed<float>("number", range); }

std::filesystem::path Entry::file_path() const {
  if (!node_.IsScalar()) refuse("expected a file's path, but found " + shown());
  std::error_code ignored;
  const std::filesystem::path given = std::filesystem::absolute(file_.parent_path() / text());
  const std::filesystem::path folder = std::filesystem::weakly_canonical(given.parent_path(), ignored);
  std::filesystem::path path = folder.empty() ? given : folder / given.filename();
  node() = path.string();
  return path;
}

size_t Entry::one_of(const std::vector<std::string>& known) const {
  const auto found = std::ranges::find(known, text());
  if (found == known.end()) refuse(fmt::format("unknown name {}{}", shown(), suggestion(text(), known)));
  return found - known.begin();
}

std::vector<Entry> Entry::list() const {
  if (!is_list() || node_.size() == 0)
    refuse("expected a list with at least one item, but found " + (is_list() ? "an empty one" : shown()));
  std::vector<Entry> items;
  for (const YAML::Node& item : node_) items.push_back(child(item, std::to_string(items.size())));
  return items;
}

std::vector<std::pair<Entry, Entry>> Entry::named() const {
  if (!is_map() || node_.size() == 0)
    refuse("expected names with their values, but found " + (is_map() ? "none" : shown()));
  std::vector<std::pair<Entry, Entry>> items;
  for (const auto& item : Section(*this).entry().node())
    items.emplace_back(child(item.first, item.first.Scalar()), child(item.second, item.first.Scalar()));
  return items;
}

void Entry::section(const std::function<void(Section&)>& read) const {
  if (!is_map() && !node_.IsNull()) refuse("expected keys with values, but found " + shown());
  Section keys(*this);
  read(keys);
  keys.refuse_unknown_keys();
}

void Entry::choice(const std::vector<std::string>& known, const std::function<void(size_t, Section&)>& read) const {
  if (is_map() && node_.size() != 1)
    refuse(fmt::format("expected one name with its options below it, but found {} keys; check the indentation",
                       node_.size()));
  const size_t index = Entry(is_map() ? node_.begin()->first : node_, path_, file_).one_of(known);
  const Entry options = child(is_map() ? node_.begin()->second : YAML::Node(YAML::NodeType::Map), known[index]);
  options.section([&](Section& keys) { read(index, keys); });
  if (is_map() || options.node_.size() == 0) return;
  YAML::Node spelled_out;
  spelled_out[known[index]] = options.node_;
  node() = spelled_out;
}

Section::Section(Entry entry) : entry_(std::move(entry)) {
  YAML::Node map = entry_.node();
  std::set<std::string> seen;
  for (const auto& item : map) {
    const Entry key = entry_.child(item.first, item.first.Scalar());
    if (!seen.insert(key.text()).second) key.refuse("this key is given twice");
  }
  if (!seen.contains("<<")) return;
  const Entry merged = entry_.child(map["<<"], "<<");
  if (!merged.is_map() || merged.node().is(map)) merged.refuse("expected another map to merge");
  map.remove("<<");
  for (const auto& item : Section(merged).entry().node()) {
    if (!seen.contains(item.first.Scalar())) map.force_insert(item.first, item.second);
  }
}

std::optional<Entry> Section::find(const std::string& key) {
  if (std::ranges::count(known_, key) == 0) known_.push_back(key);
  for (const auto& item : entry_.node()) {
    if (item.first.Scalar() == key) return entry_.child(item.second, key);
  }
  return std::nullopt;
}

Entry Section::required(const std::string& key) {
  if (const auto found = find(key)) return *found;
  for (const auto& item : entry_.node()) {
    const std::string& other = item.first.Scalar();
    if (std::ranges::count(known_, other) == 0 && resembles(other, key))
      entry_.child(item.first, other).refuse("unknown key" + suggestion(other, {key}));
  }
  entry_.refuse(fmt::format("the key '{}' is missing", key));
}

Entry Section::or_default(const std::string& key, const std::string& fallback) {
  if (!find(key)) entry_.node()[key] = YAML::Load(fallback);
  return required(key);
}

int Section::whole(const std::string& key, int fallback, const Range& range) {
  return static_cast<int>(or_default(key, std::to_string(fallback)).whole(range));
}

float Section::number(const std::string& key, float fallback, const Range& range) {
  return or_default(key, fmt::to_string(fallback)).number(range);
}

bool Section::flag(const std::string& key, bool fallback) { return or_default(key, fmt::to_string(fallback)).flag(); }

void Section::refuse_unknown_keys() const {
  for (const auto& item : entry_.node()) {
    const std::string& key = item.first.Scalar();
    if (std::ranges::count(known_, key) == 0)
      entry_.child(item.first, key).refuse("unknown key" + suggestion(key, known_));
  }
}

}  // namespace lockstep
