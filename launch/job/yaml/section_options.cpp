#include "launch/job/yaml/section_options.hpp"

namespace lockstep {

int SectionOptions::whole(const std::string& key, std::optional<int> fallback, const Range& range) {
  return fallback ? keys_.whole(key, *fallback, range) : static_cast<int>(keys_.required(key).whole(range));
}

float SectionOptions::number(const std::string& key, std::optional<float> fallback, const Range& range) {
  return fallback ? keys_.number(key, *fallback, range) : keys_.required(key).number(range);
}

size_t SectionOptions::one_of(const std::string& key, const std::string& fallback,
                              const std::vector<std::string>& known) {
  return keys_.or_default(key, fallback).one_of(known);
}

std::array<int, 2> SectionOptions::size(const std::string& key, std::optional<std::string> fallback,
                                        const Range& range) {
  const Entry entry = fallback ? keys_.or_default(key, *fallback) : keys_.required(key);
  const std::vector<Entry> both = entry.one_or_more();
  if (entry.is_list() && both.size() != 2) entry.refuse("expected a number or [height, width]");
  return {static_cast<int>(both.front().whole(range)), static_cast<int>(both.back().whole(range))};
}

}  // namespace lockstep
