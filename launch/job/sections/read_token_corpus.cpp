#include "launch/job/sections/readers.hpp"

namespace lockstep {

TokenCorpus read_token_corpus(const Entry& entry, const TokenCorpus* train) {
  TokenCorpus corpus = train != nullptr ? *train : TokenCorpus{};
  if (!entry.is_map()) {
    corpus.files = read_paths(entry);
    return corpus;
  }
  entry.section([&](Section& keys) {
    corpus.files = read_paths(keys.required("token_file"));
    if (const auto type = keys.find("dtype")) corpus.raw_bytes = 2 << type->one_of({"uint16", "uint32", "int64"});
    const Entry steps =
        train != nullptr ? keys.or_default("steps", std::to_string(train->steps)) : keys.required("steps");
    corpus.steps = static_cast<int>(steps.whole({1, kLargestWholeNumber}));
  });
  return corpus;
}

}  // namespace lockstep
