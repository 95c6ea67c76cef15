#include "runtime/formats/arrays/python_literal.hpp"

#include <algorithm>

namespace lockstep {
namespace {

constexpr int kDeepest = 64;

// Returns whether anything is left.
bool skip_separators(std::string_view& source) {
  source.remove_prefix(std::min(source.size(), source.find_first_not_of(" \n,:")));
  return !source.empty();
}

}  // namespace

PythonLiteral PythonLiteral::take(std::string_view& source, int depth) {
  PythonLiteral literal;
  if (!skip_separators(source)) return literal;
  const char first = source[0];
  size_t end = 1;
  if (first == '\'' || first == '"') {
    literal.opening = '\'';
    for (; end < source.size() && source[end] != first; ++end) {
      if (source[end] == '\\' && end + 1 < source.size()) ++end;
      literal.text += source[end];
    }
    ++end;
  } else if ((first == '(' || first == '[' || first == '{') && depth < kDeepest) {
    literal.opening = first;
    source.remove_prefix(1);
    while (skip_separators(source) && source[0] != ')' && source[0] != ']' && source[0] != '}')
      literal.items.push_back(take(source, depth + 1));
  } else {
    end = source.find_first_of(" \n,:)]}", 1);
    literal.text = source.substr(0, end);
  }
  source.remove_prefix(std::min(end, source.size()));
  return literal;
}

}  // namespace lockstep
