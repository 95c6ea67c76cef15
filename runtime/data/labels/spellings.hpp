// People spell one label or category in several ways: Signal among signal, or with a stray space or quote.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "runtime/data/schema/source.hpp"

namespace lockstep {

using Counts = std::map<std::string, int64_t>;

// What all spellings of a value share, whatever their letter case and their Unicode form.
std::string plain_form(const std::string& text);

// Adds how often each of the `spellings` occurs, whose codes `column` holds at that `place` of each example.
void count_spellings(const Column& column, size_t place, const Names& spellings, Counts& counts);

// Keeps only the commonest spelling of each value, and says so in `notes`. Symbols of one or two letters that are both
// common, such as AA and Aa, stay apart. `count` is called only if there are such twins.
Names without_respellings(const Names& values, const std::function<Counts()>& count, const std::string& what,
                          Names& notes);

// The index of the value that `text` spells: exactly, or else in another way, or as an equal number.
std::optional<size_t> find_value(const Names& values, const std::string& text);

}  // namespace lockstep
