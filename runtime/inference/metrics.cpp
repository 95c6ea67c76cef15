#include "runtime/inference/metrics.hpp"

#include <algorithm>
#include <iterator>

namespace lockstep {

void Metrics::take(std::shared_ptr<const Scores> all) {
  scores = std::move(all);
  if (scores->problem == Problem::regression) errors = scores->errors();
  auc = scores->auc();
  confusion = scores->confusion();
}

NamedValues Metrics::named(const std::string& set) const {
  NamedValues values{{set + "_loss", loss}};
  if (scaled_loss) values.emplace_back(set + "_scaled_loss", *scaled_loss);
  if (accuracy) values.emplace_back(set + "_accuracy", *accuracy);
  if (auc) values.emplace_back(set + "_auc", *auc);
  if (perplexity) values.emplace_back(set + "_perplexity", *perplexity);
  for (const Metrics& one : heads) std::ranges::copy(one.named(set + "_" + one.head), std::back_inserter(values));
  return values;
}

}  // namespace lockstep
