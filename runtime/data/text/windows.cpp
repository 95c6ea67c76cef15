#include "runtime/data/text/windows.hpp"

#include <algorithm>

namespace lockstep {
namespace {

// Where each window lies among the pairs of a token and its successor.
struct Cut {
  int64_t pairs, lanes, steps;

  int64_t lane_start(int64_t lane) const { return lane * (pairs / lanes) + std::min(lane, pairs % lanes); }
  int64_t windows() const { return lanes * ceil_div(ceil_div(pairs, lanes), steps); }
  int64_t start(int64_t window) const { return lane_start(window % lanes) + window / lanes * steps; }
  int64_t length(int64_t window) const {
    return std::clamp<int64_t>(lane_start(window % lanes + 1) - start(window), 0, steps);
  }
};

class WindowColumn : public Column {
 public:
  WindowColumn(const std::string& name, std::shared_ptr<const TokenStream> tokens, const Cut& cut, int shift)
      : Column({.name = name, .shape = {cut.windows(), cut.steps}, .index_bound = tokens->index_bound()}),
        tokens_(std::move(tokens)),
        cut_(cut),
        shift_(shift) {}

  void read(int64_t first, int64_t count, void* out) const override {
    for (int64_t i = 0; i < count; ++i) {
      const std::span window(static_cast<float*>(out) + i * cut_.steps, cut_.steps);
      const int64_t length = cut_.length(first + i);
      if (length > 0) tokens_->read(cut_.start(first + i) + shift_, window.first(length));
      std::ranges::fill(window.subspan(length), 0.0F);
    }
  }

 private:
  std::shared_ptr<const TokenStream> tokens_;
  Cut cut_;
  int shift_;
};

class LengthColumn : public Column {
 public:
  LengthColumn(const std::string& name, const Cut& cut, int bound)
      : Column({.name = name, .shape = {cut.windows()}, .index_bound = bound}), cut_(cut) {}

  void read(int64_t first, int64_t count, void* out) const override {
    for (int64_t i = 0; i < count; ++i) static_cast<float*>(out)[i] = static_cast<float>(cut_.length(first + i));
  }

 private:
  Cut cut_;
};

}  // namespace

DataSet windows_of(const std::string& name, const std::shared_ptr<const TokenStream>& tokens, int steps, int lanes) {
  const Cut cut{tokens->size() - 1, lanes, steps};
  return {.input = std::make_shared<WindowColumn>(name, tokens, cut, 0),
          .target = std::make_shared<WindowColumn>(name, tokens, cut, 1),
          .length = std::make_shared<LengthColumn>(name, cut, tokens->index_bound() > 0 ? steps + 1 : 0)};
}

}  // namespace lockstep
