// Reading a job's YAML with messages that name the line, and with the defaults written back into it.
#pragma once

#include <yaml-cpp/yaml.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "layers/model/options.hpp"

namespace lockstep {

// "; did you mean 'x'?" if one of `known` is close to `word`, else the list of them.
std::string suggestion(const std::string& word, const std::vector<std::string>& known);

class Section;

// One value of a job file.
class Entry {
 public:
  Entry(const YAML::Node& node, std::string path, std::filesystem::path file)
      : node_(node), path_(std::move(path)), file_(std::move(file)) {}

  YAML::Node node() const { return node_; }
  bool is_map() const { return node_.IsMap(); }
  bool is_list() const { return node_.IsSequence(); }
  // Such as "job.yaml, line 3: model.0".
  std::string place() const;
  [[noreturn]] void refuse(const std::string& problem) const;

  std::string text() const;
  bool flag() const;
  int64_t whole(const Range& range) const;
  float number(const Range& range) const;
  // Relative to the job file. The job keeps it as an absolute path.
  std::filesystem::path file_path() const;
  // The index of this word in `known`.
  size_t one_of(const std::vector<std::string>& known) const;
  std::vector<Entry> list() const;
  std::vector<Entry> one_or_more() const { return is_list() ? list() : std::vector{*this}; }
  // The keys and values of a map whose names are the user's own.
  std::vector<std::pair<Entry, Entry>> named() const;

  // Calls `read` with this map, then refuses the keys that it did not ask for.
  void section(const std::function<void(Section&)>& read) const;
  // The same for a bare name or a name with options. `read` also gets the name's index in `known`.
  void choice(const std::vector<std::string>& known, const std::function<void(size_t, Section&)>& read) const;

  Entry child(const YAML::Node& node, const std::string& key) const {
    return {node, path_.empty() ? key : path_ + "." + key, file_};
  }

 private:
  std::string shown() const;
  template <class Number>
  Number parsed(const char* kind, const Range& range) const;

  YAML::Node node_;
  std::string path_;
  std::filesystem::path file_;
};

// A map's keys.
class Section {
 public:
  explicit Section(Entry entry);

  const Entry& entry() const { return entry_; }
  std::optional<Entry> find(const std::string& key);
  Entry required(const std::string& key);
  // Writes `fallback` into the job if the key is absent.
  Entry or_default(const std::string& key, const std::string& fallback);

  int whole(const std::string& key, int fallback, const Range& range);
  float number(const std::string& key, float fallback, const Range& range);
  bool flag(const std::string& key, bool fallback);

  void refuse_unknown_keys() const;

 private:
  Entry entry_;
  std::vector<std::string> known_;
};

}  // namespace lockstep
