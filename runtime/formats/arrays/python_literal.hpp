#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

// As much of Python's syntax as the header of a .npy file has.
struct PythonLiteral {
  char opening = 0;                    // ' for a string, or one of ( [ {, or 0 for a number or a word
  std::string text{};                  // of those without items
  std::vector<PythonLiteral> items{};  // a dictionary's keys and values take turns

  // Takes one from the front of `source`. What is not well formed gives parts that no caller expects.
  static PythonLiteral take(std::string_view& source, int depth = 0);

  bool is_string() const { return opening == '\''; }
};

}  // namespace lockstep
