#pragma once

#include "runtime/data/schema/source.hpp"

namespace lockstep {

// Files of tokens that were made elsewhere, which follow each other as one text. They are mapped, not copied.
struct TokenCorpus {
  Paths files;
  int steps = 0;
  int raw_bytes = 0;  // of a token in a file without a header; by default 2

  // As Corpus::windows. A token that is not below `vocabulary` is refused when it is read.
  DataSet windows(int vocabulary, int lanes, bool is_shuffled = false) const;
};

}  // namespace lockstep
