#include "runtime/data/reading/array_roles.hpp"

#include <boost/algorithm/string/case_conv.hpp>

#include <algorithm>
#include <map>
#include <set>

#include "kernels/core/error.hpp"
#include "runtime/data/reading/pieces.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

using Use = ArchiveEntry::Use;

bool has_leaf(const Names& names, const std::string& leaf) {
  return std::ranges::any_of(names, [&](const std::string& name) { return leaf_of(name) == leaf; });
}

class Chooser {
 public:
  Chooser(const DefinedArrays& arrays, const Source& source, const Schema& schema, const Windowing& window)
      : arrays_(arrays), archive_(arrays.archive()), source_(source), schema_(schema), window_(window) {}

  ArrayRoles run() {
    const bool has_input = takes(source_, kInput, archive_.name());
    for (const std::string& name : has_input ? source_.ignore : Names{}) ignore(name);
    for (const std::string& name : has_input ? source_.spoken_for : Names{}) take_as_label(expand(name));
    for (const std::string& name : {window_.by, window_.time.value_or("")}) {
      if (has_input && !name.empty()) take(expand(name));
    }
    for (size_t role = kRoles.size(); role-- > 0;) {  // the input last, since it takes what is left
      if (takes(source_, role, archive_.name())) choose(role);
    }
    if (!has_input) return roles_;
    if (!source_.length) find_mask();
    account_for_the_rest();
    return roles_;
  }

 private:
  void ignore(const std::string& name) {
    bool is_found = false;
    for (const ArchiveEntry& entry : archive_.entries()) {
      if (leaf_of(entry.key) != name && !(schema_.format > 1 && entry.is_within(name))) continue;
      taken_.insert(entry.identity());
      is_found = true;
    }
    if (!is_found) take(expand(name));
  }

  void take(const Names& keys) {
    for (const std::string& key : keys) taken_.insert(archive_.at(key).identity());
  }

  void take_as_label(const Names& keys) {
    labels_.insert(labels_.end(), keys.begin(), keys.end());
    take(keys);
  }

  // Sets aside what the input may not take by default.
  void bar_from_features() {
    const bool sees_past = sees_only_past(window_);
    for (const std::string& key : arrays_.barred(labels_, roles_.keys[kLength], sees_past)) {
      if (taken_.insert(archive_.at(key).identity()).second) barred_.push_back(key);
    }
    for (const std::string& key : sees_past ? roles_.keys[kTarget] : Names{}) {
      if (!has(source_.ignore, key)) taken_.erase(archive_.at(key).identity());
    }
  }

  void choose(size_t role) {
    if (role == kInput) bar_from_features();
    Names names = (source_.*kRoles[role]).names;
    if (role == kInput && names.empty() && !is_one_nameless_array()) names = schema_.features;
    Names& keys = roles_.keys[role];
    const auto add_free = [&](const Names& candidates) {
      std::ranges::copy_if(candidates, std::back_inserter(keys), [&](const std::string& key) {
        return leaf_of(key) != "valid" && !taken_.contains(archive_.at(key).identity());
      });
    };
    std::set<std::string> named;
    if (names.empty()) add_free(archive_.keys());
    if (names.empty() && role == kInput) groups_.emplace_back();
    for (const std::string& name : names) {
      const Names found = expand(name);
      const std::string group = name.substr(name.starts_with('/') ? 1 : 0);
      if (role == kInput && found[0] != group && archive_.at(found[0]).is_within(group)) groups_.push_back(group);
      if (found.size() > 1) {
        add_free(found);
      } else if (named.insert(found[0]).second || found[0] == group) {
        keys.push_back(found[0]);
      } else {
        refuse_stand_in(name, found[0]);
      }
    }
    if (keys.empty() && role == kInput) account_for_the_rest();
    if (keys.empty() || (names.empty() && role != kInput && keys.size() > 1))
      refuse("{} holds {}; name the key of the {}", archive_.name(), listed(archive_.keys()), kRoleNames[role]);
    if (role == kInput) keys = as_in_training(keys);
    if (role == kInput || role == kLength) return take(keys);
    take_as_label(keys);
  }

  // Such a file is as good as a .npy file, whatever its array is called.
  bool is_one_nameless_array() const {
    const Names& keys = archive_.keys();
    if (keys.size() > 1) return false;
    if (schema_.format == 1) return true;
    return !archive_.is_field(keys[0]) && !has(schema_.case_twins, leaf_of(keys[0])) &&
           std::ranges::count(archive_.entries(), Use::broken, &ArchiveEntry::use) == 0;
  }

  // Another letter case will do, unless training or the job knows that spelling as another array.
  Names expand(const std::string& name) const {
    arrays_.check(name);
    const Names found = archive_.expand(name);
    const std::string wanted = leaf_of(name);
    const std::string given = leaf_of(found[0]);
    if (found.size() > 1 || wanted == given || !is_same_name(wanted, given)) return found;
    const auto is_known = [&](const std::string& leaf) {
      return has(schema_.case_twins, leaf) || has(schema_.columns, leaf) || has_leaf(schema_.features, leaf);
    };
    const auto names_it = [&](const Role Source::*role) { return has_leaf((source_.*role).names, given); };
    if ((is_known(wanted) && is_known(given)) || std::ranges::any_of(kRoles, names_it)) refuse_stand_in(name, found[0]);
    return found;
  }

  [[noreturn]] void refuse_stand_in(const std::string& name, const std::string& key) const {
    refuse("{} has no array {}, and {} is another one; add it", archive_.name(), shown(name), shown(key));
  }

  // A group or records that have some of the features must have them all, and may have more.
  Names as_in_training(const Names& keys) const {
    const Names& features = schema_.features;
    if (groups_.empty() || schema_.format == 1 || keys == features) return in_training_order(keys, features);
    Names matched = match_features(keys, features);
    const auto lacking = std::ranges::find(matched, "");
    if (std::ranges::count(matched, "") == std::ssize(matched)) return keys;
    if (lacking != matched.end()) {
      refuse("{} lacks the feature {}: its input is {}", archive_.name(), shown(features[lacking - matched.begin()]),
             listed(keys));
    }
    return matched;
  }

  // The `valid` beside the input, if it has a flag for each step.
  void find_mask() {
    const Names& keys = roles_.keys[kInput];
    Names stored = arrays_.sources_of(keys[0]);
    std::erase_if(stored, [&](const std::string& key) { return archive_.at(key).shape().size() < 2; });
    if (stored.empty()) return;
    const ArchiveEntry& first = arrays_.stored().at(stored[0]);
    const std::string name = first.is_field() ? key_in(first.records, "valid") : parent_of(first.key) + "valid";
    if (name == keys[0] || !archive_.has(name)) return;
    const ArchiveEntry& mask = archive_.at(name);
    if (mask.use == Use::broken) archive_.check_readable(name);
    const Shape flags = mask.shape();
    const auto has_those_steps = [&](const std::string& key) {
      const Shape shape = archive_.at(key).shape();
      return shape.size() >= 2 && flags == Shape{shape[0], shape[1]};
    };
    const bool holds_flags = mask.use == Use::taken && (mask.is_field() || mask.field.encoding.bytes == 1);
    if (holds_flags && std::ranges::all_of(keys, has_those_steps)) take(roles_.keys[kLength] = {name});
  }

  void account_for_the_rest() {
    if (!schema_.features.empty()) return;
    std::erase_if(barred_, [&](const std::string& key) {
      const auto holds_it = [&](const std::string& group) { return archive_.at(key).is_within(group); };
      return std::ranges::none_of(groups_, holds_it) || has(roles_.keys[kInput], key) || leaf_of(key) == "valid";
    });
    if (!barred_.empty()) roles_.notes.push_back(note_on_barred(archive_.name(), barred_));
    for (const ArchiveEntry& entry : archive_.entries()) {
      if (std::ranges::none_of(groups_, [&](const std::string& group) { return entry.is_within(group); })) continue;
      if (!taken_.insert(entry.identity()).second) continue;
      if (entry.use == Use::broken)
        refuse("{} (array {}) {}, or list it under `ignore`", archive_.name(), entry.key, entry.remark);
      if (entry.use == Use::taken && leaf_of(entry.key) != "valid") continue;
      roles_.notes.push_back(fmt::format("{}: {} is left out of the features, since it {}", archive_.name(),
                                         shown(entry.key),
                                         entry.use == Use::taken ? "is named as a mask of valid steps" : entry.remark));
    }
  }

  const DefinedArrays& arrays_;
  const Archive& archive_;
  const Source& source_;
  const Schema& schema_;
  const Windowing& window_;
  ArrayRoles roles_;
  Names labels_, barred_;
  std::set<std::string> taken_;  // identities
  Names groups_;                 // that the input takes whole; "" is the file
};

}  // namespace

ArrayRoles choose_arrays(const DefinedArrays& arrays, const Source& source, const Schema& schema,
                         const Windowing& window) {
  return Chooser(arrays, source, schema, window).run();
}

Names case_twins_in(const Archive& archive) {
  std::map<std::string, std::set<std::string>> spellings;
  for (const std::string& key : archive.all_keys()) spellings[boost::to_lower_copy(key)].insert(leaf_of(key));
  Names twins;
  for (const auto& [lower, leaves] : spellings) {
    if (leaves.size() > 1) twins.insert(twins.end(), leaves.begin(), leaves.end());
  }
  return twins;
}

}  // namespace lockstep
