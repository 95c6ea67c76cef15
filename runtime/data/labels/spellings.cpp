#include "runtime/data/labels/spellings.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <locale>
#include <memory>
#include <vector>

#include "runtime/formats/words/names.hpp"
#include "runtime/formats/words/numbers.hpp"

namespace lockstep {
namespace {

// Letter case tells short ones apart, such as the genotypes AA and Aa, or Co and CO.
bool is_symbol(const std::string& text) {
  const auto starts_a_letter = [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; };
  return std::ranges::count_if(text, starts_a_letter) <= 2 && !is_same_name(text, "no");
}

}  // namespace

std::string plain_form(const std::string& text) {
  const std::basic_string<utf8proc_uint8_t> bytes(text.begin(), text.end());
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> folded(utf8proc_NFKC_Casefold(bytes.c_str()), std::free);
  const std::basic_string_view letters = folded ? folded.get() : bytes.c_str();  // labels need not be UTF-8
  std::string plain(letters.begin(), letters.end());
  boost::trim_if(plain, boost::is_any_of(" \t\r\n\""));
  if (plain.ends_with('.')) plain.pop_back();
  return plain.empty() ? text : boost::to_lower_copy(plain, std::locale::classic());
}

void count_spellings(const Column& column, size_t place, const Names& spellings, Counts& counts) {
  constexpr int64_t kChunk = 1024;
  std::vector<int64_t> by_code(spellings.size());
  for (int64_t first = 0; first < column.examples(); first += kChunk) {
    const std::vector<float> codes = column.values(first, std::min(kChunk, column.examples() - first));
    for (size_t at = place; at < codes.size(); at += column.example_elements())
      ++by_code[static_cast<size_t>(codes[at])];
  }
  for (size_t code = 0; code < spellings.size(); ++code) counts[spellings[code]] += by_code[code];
}

Names without_respellings(const Names& values, const std::function<Counts()>& count, const std::string& what,
                          Names& notes) {
  constexpr int64_t kRarity = 10;
  std::map<std::string, Names> twins;
  for (const std::string& value : values) twins[plain_form(value)].push_back(value);
  if (twins.size() == values.size()) return values;
  Counts counts = count();
  Names kept;
  for (const std::string& value : values) {
    const Names& group = twins[plain_form(value)];
    // On a tie the lower case wins.
    const std::string& usual =
        *std::ranges::max_element(group, {}, [&](const std::string& twin) { return std::pair(counts[twin], twin); });
    const auto is_common_symbol = [&](const std::string& twin) {
      return is_symbol(twin) && kRarity * counts[twin] > counts[usual];
    };
    if (value == usual || (is_symbol(value) && std::ranges::count_if(group, is_common_symbol) > 1)) {
      kept.push_back(value);
    } else {
      notes.push_back(
          fmt::format("among {}, {} counts as {}, {} time(s)", what, shown(value), shown(usual), counts[value]));
    }
  }
  return kept;
}

std::optional<size_t> find_value(const Names& values, const std::string& text) {
  auto found = std::ranges::find(values, text);
  if (found == values.end()) {
    const std::string plain = plain_form(text);
    const auto twin = std::ranges::find(values, plain, plain_form);
    if (twin != values.end() && std::ranges::find(twin + 1, values.end(), plain, plain_form) == values.end())
      found = twin;
  }
  if (const double number = parse_number(text); found == values.end() && !std::isnan(number))
    found = std::ranges::find(values, number, [](const std::string& value) { return parse_number(value); });
  return found == values.end() ? std::nullopt : std::optional<size_t>(found - values.begin());
}

}  // namespace lockstep
