#include "runtime/data/text/token_corpus.hpp"

#include <algorithm>

#include "kernels/core/device.hpp"
#include "kernels/core/error.hpp"
#include "runtime/data/reading/data_reader.hpp"
#include "runtime/data/text/windows.hpp"
#include "runtime/formats/arrays/token_file.hpp"

namespace lockstep {
namespace {

class Shards : public TokenStream {
 public:
  Shards(const TokenCorpus& corpus, int vocabulary, bool is_shuffled)
      : bound_(std::min(vocabulary, kLargestWholeNumber)) {
    for (const std::filesystem::path& pattern : corpus.files) {
      for (const std::filesystem::path& file : matches_of(pattern))
        starts_.push_back(starts_.back() +
                          arrays_.emplace_back(map_token_file(file, corpus.raw_bytes)).header.shape[0]);
    }
    if (arrays_.empty()) refuse("a corpus needs a token file");
    // Reading ahead fills the cache sooner. But what cannot stay there would be read a hundred times over.
    size_t bytes = 0;
    for (const Array& array : arrays_) bytes += array.header.data_bytes();
    if (is_shuffled && bytes > host_memory_bytes() / 2) std::ranges::for_each(arrays_, expect_scattered_reads);
  }

  std::string name() const {
    return arrays_.size() == 1 ? arrays_[0].name : fmt::format("{} with {} more", arrays_[0].name, arrays_.size() - 1);
  }
  int64_t size() const override { return starts_.back(); }
  int index_bound() const override { return bound_; }

  void read(int64_t first, std::span<float> out) const override {
    while (!out.empty()) {
      const size_t shard = std::ranges::upper_bound(starts_, first) - starts_.begin() - 1;
      const int64_t count = std::min(std::ssize(out), starts_[shard + 1] - first);
      read_checked(arrays_[shard], first - starts_[shard], out.first(count));
      first += count;
      out = out.subspan(count);
    }
  }

 private:
  void read_checked(const Array& array, int64_t first, std::span<float> out) const {
    array.read(first, out);
    const auto bound = static_cast<float>(bound_);
    const auto bad = std::ranges::find_if(out, [&](float token) { return token < 0 || token >= bound; });
    if (bad == out.end()) return;
    const int64_t position = first + (bad - out.begin());
    refuse("{}: the token at position {} is {}, but the embedding takes 0 to {}; raise its `vocab`, or check the file",
           array.name, position, array.text(position), bound_ - 1);
  }

  int bound_;
  std::vector<Array> arrays_;
  std::vector<int64_t> starts_{0};
};

}  // namespace

DataSet TokenCorpus::windows(int vocabulary, int lanes, bool is_shuffled) const {
  if (vocabulary < 1) refuse("a model for token files must start with an embedding, whose `vocab` is their vocabulary");
  const auto shards = std::make_shared<const Shards>(*this, vocabulary, is_shuffled);
  if (shards->size() < 2)
    refuse("{} holds {} token(s), which is nothing to learn from", shards->name(), shards->size());
  return windows_of(shards->name(), shards, steps, lanes);
}

}  // namespace lockstep
