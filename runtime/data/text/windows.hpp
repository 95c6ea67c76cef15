// A stream of tokens as examples: each token's target is the next one.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "runtime/data/columns/data_set.hpp"

namespace lockstep {

class TokenStream {
 public:
  virtual ~TokenStream() = default;

  virtual int64_t size() const = 0;
  // May be called from several threads.
  virtual void read(int64_t first, std::span<float> out) const = 0;
  // As in Column::Format.
  virtual int index_bound() const { return 0; }
};

// Cuts at least two tokens into `lanes` parts and each into windows, so that example i + lanes continues example i.
// Every token but the first is a target once; the last windows are short. Nothing is read or stored.
DataSet windows_of(const std::string& name, const std::shared_ptr<const TokenStream>& tokens, int steps, int lanes);

}  // namespace lockstep
