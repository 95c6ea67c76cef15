#include "runtime/formats/archives/archive.hpp"

#include <algorithm>
#include <set>

#include "kernels/core/error.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {

using Use = ArchiveEntry::Use;

ArchiveEntry ArchiveEntry::of(const std::string& records, const Shape& records_shape, const Field& field) {
  ArchiveEntry entry{key_in(records, field.name), Use::taken, "", records, records_shape, field};
  if (!field.obstacle.empty()) {
    entry.use = Use::unreadable;
    entry.remark = fmt::format("holds {}, not plain numbers", field.obstacle);
  } else if (records_shape.empty()) {
    entry.use = Use::unreadable;
    entry.remark = "is a single value, not one for each example";
  } else if (field.encoding.kind == Encoding::Kind::distant_utf8) {
    entry.use = Use::by_name;
    entry.remark = "holds text";
  }
  return entry;
}

Shape ArchiveEntry::shape() const {
  Shape all = records_shape;
  all.insert(all.end(), field.shape.begin(), field.shape.end());
  return all;
}

bool ArchiveEntry::is_within(const std::string& name) const {
  return name.empty() || (key.starts_with(name) && (key.size() == name.size() || key[name.size()] == '/'));
}

Archive::Archive(const std::filesystem::path& path, std::vector<ArchiveEntry> entries, bool is_format_1)
    : name_(path.string()), entries_(std::move(entries)), is_format_1_(is_format_1) {
  const bool has_only_text = std::ranges::count(entries_, Use::taken, &ArchiveEntry::use) == 0;  // such as labels
  for (ArchiveEntry& entry : entries_) {
    if (!places_.emplace(entry.key, all_keys_.size()).second)
      refuse("{} has the name {} more than once; rename one", name_, shown(entry.key));
    all_keys_.push_back(entry.key);
    if (has_only_text && entry.use == Use::by_name && !entry.is_column) entry.use = Use::taken;
    if (entry.use == Use::taken && entry.original.empty()) keys_.push_back(entry.key);
  }
}

void Archive::add(const ArchiveEntry& entry, std::function<Array()> make) {
  if (places_.emplace(entry.key, entries_.size()).second) {
    entries_.emplace_back();
    all_keys_.push_back(entry.key);
  }
  entries_[places_.at(entry.key)] = entry;
  if (std::ranges::count(keys_, entry.key) == 0) keys_.push_back(entry.key);
  added_[entry.key] = std::move(make);
}

std::vector<std::string> Archive::keys_below(const std::string& group) const {
  std::vector<std::string> taken;
  std::vector<std::string> others;
  std::set<std::string> identities;
  for (const ArchiveEntry& entry : entries_) {
    const bool is_below = is_format_1_ ? parent_of(entry.key) == group + "/" : entry.is_within(group);
    if (is_below && identities.insert(entry.identity()).second)
      (entry.use == Use::taken ? taken : others).push_back(entry.key);
  }
  return taken.empty() ? others : taken;
}

std::vector<std::string> Archive::keys_of_field(const std::string& name, bool is_exact) const {
  std::vector<std::string> found;
  for (const ArchiveEntry& entry : entries_) {
    const std::string& own = entry.field.name;
    if (!entry.is_field() || !entry.original.empty() || own.size() > name.size()) continue;
    const size_t start = name.size() - own.size();
    if (start > 0 && !(entry.is_column && name[start - 1] == '/')) continue;
    if (is_exact ? name.ends_with(own) : is_same_name(name.substr(start), own)) found.push_back(entry.key);
  }
  if (found.size() > 1)
    refuse("{} has several arrays that {} may mean: {}; name one", name_, shown(name), listed(found));
  return found;
}

std::vector<std::string> Archive::expand(const std::string& name) const {
  const std::string wanted = name.substr(name.starts_with('/') ? 1 : 0);
  if (has(wanted)) return {wanted};
  if (auto below = keys_below(wanted); !below.empty()) return below;
  if (auto fields = keys_of_field(wanted, true); !fields.empty()) return fields;
  for (const auto* keys : {&keys_, &all_keys_}) {
    if (const auto found = find_name(*keys, wanted, name_)) return {(*keys)[*found]};
  }
  if (auto fields = keys_of_field(wanted, false); !fields.empty()) return fields;
  const auto broken = std::ranges::find(entries_, Use::broken, &ArchiveEntry::use);
  refuse("{} has no array '{}'; it holds {}{}", name_, name, listed(all_keys_),
         broken == entries_.end() ? "" : fmt::format(". {} {}", shown(broken->key), broken->remark));
}

std::string Archive::name_of(const std::string& key) const { return fmt::format("{} (array {})", name_, key); }

void Archive::check_readable(const std::string& key) const {
  if (!at(key).is_readable()) refuse("{} {}", name_of(key), at(key).remark);
}

std::vector<Array> Archive::open_all(const std::vector<std::string>& keys) const {
  std::map<std::string, std::vector<size_t>> units;
  std::vector<Array> arrays(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    check_readable(keys[i]);
    if (const auto added = added_.find(keys[i]); added != added_.end()) {
      arrays[i] = added->second();
    } else {
      units[unit_of(at(keys[i]))].push_back(i);
    }
  }
  for (const auto& [unit, members] : units) {
    std::vector<Field> fields;
    for (const size_t i : members) fields.push_back(at(keys[i]).field);
    const Array records = open_records(at(keys[members[0]]), fields);
    for (size_t field = 0; const size_t i : members) arrays[i] = records.field(fields[field++], name_of(keys[i]));
  }
  return arrays;
}

}  // namespace lockstep
