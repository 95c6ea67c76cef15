#include "runtime/folds/out_of_fold.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <memory>

#include "kernels/core/error.hpp"
#include "runtime/data/columns/views.hpp"
#include "runtime/inference/evaluator.hpp"

namespace lockstep {
namespace {

Metrics pooled_head(const std::vector<Metrics>& parts) {
  Metrics all{.head = parts[0].head};
  Metrics::Sums& sums = all.sums;
  for (const Metrics& part : parts) {
    all.loss += part.loss * part.sums.divisor;
    sums = {sums.loss + part.sums.loss, sums.hits + part.sums.hits, sums.weight + part.sums.weight,
            sums.divisor + part.sums.divisor};
  }
  all.loss /= sums.divisor;
  const auto any_has = [&](auto figure) {
    return std::ranges::any_of(parts, &std::optional<double>::has_value, figure);
  };
  if (sums.weight > 0) {
    all.mean_loss = sums.loss / sums.weight;
    if (any_has(&Metrics::accuracy)) all.accuracy = sums.hits / sums.weight;
    if (any_has(&Metrics::perplexity)) all.perplexity = std::exp(sums.loss / sums.weight);
  }
  if (std::ranges::any_of(parts, [](const Metrics& part) { return !part.scores; })) return all;
  auto scores = std::make_shared<Scores>();
  for (const Metrics& part : parts) scores->append(*part.scores);
  all.take(std::move(scores));
  return all;
}

std::vector<std::vector<int>> examples_by_model(const World& world, size_t models, const DataSet& set) {
  std::vector<std::vector<int>> examples;
  world.together([&] { examples = Folds{static_cast<int>(models)}.examples_of(set); });
  return examples;
}

// Each fold's rows wait in a spool, one example after the other, until all models have had their turn.
class FoldRows {
 public:
  FoldRows(const PredictionFile& file, std::vector<OutputArray> arrays) : file_(file), arrays_(std::move(arrays)) {}

  void add(int fold, const std::vector<RowWriter::Rows>& rows) {
    Spool& spool = spools_.try_emplace(fold, file_.path).first->second;
    for (size_t row = 0; row < rows[0].size() / arrays_[0].row_bytes(); ++row) {
      for (size_t i = 0; i < rows.size(); ++i)
        spool.write(rows[i].subspan(row * arrays_[i].row_bytes(), arrays_[i].row_bytes()));
    }
  }

  void write_in_order(const std::vector<int32_t>& fold_of, RowWriter& writer, bool says_folds) {
    std::vector<std::vector<std::byte>> buffers;
    std::vector<RowWriter::Rows> rows;
    buffers.reserve(arrays_.size());
    rows.reserve(arrays_.size() + 1);
    for (const OutputArray& array : arrays_) rows.emplace_back(buffers.emplace_back(array.row_bytes()));
    if (says_folds) rows.emplace_back();
    for (const int32_t& fold : fold_of) {
      if (file_.wants_stop && file_.wants_stop()) fail("stopped on request, before the last prediction");
      for (std::vector<std::byte>& buffer : buffers) spools_.at(fold).read(buffer);
      if (says_folds) rows.back() = std::as_bytes(std::span(&fold, 1));
      writer.append(rows);
    }
  }

 private:
  const PredictionFile& file_;
  std::vector<OutputArray> arrays_;
  std::map<int, Spool> spools_;
};

std::vector<OutputArray> arrays_of_file(std::vector<OutputArray> arrays, int examples, bool says_folds) {
  if (says_folds) arrays.push_back({"fold", {0}, OutputArray::Type::int32, [](int64_t) { return "fold"; }});
  for (OutputArray& array : arrays) array.shape[0] = examples;
  return arrays;
}

}  // namespace

Metrics pooled(const Job& job, const std::vector<Metrics>& parts) {
  if (job.heads.empty()) return pooled_head(parts);
  std::vector<Metrics> heads;
  for (size_t head = 0; head < job.heads.size(); ++head) {
    std::vector<Metrics> of_head(parts.size());
    std::ranges::transform(parts, of_head.begin(), [&](const Metrics& part) { return part.heads[head]; });
    heads.push_back(pooled_head(of_head));
  }
  return metrics_of_job(job, std::move(heads));
}

Metrics evaluate_out_of_fold(const Rank& rank, const std::vector<Job>& models, const DataSet& set) {
  const std::vector<std::vector<int>> examples = examples_by_model(rank.world, models.size(), set);
  std::vector<Metrics> parts;
  for (size_t fold = 0; fold < models.size(); ++fold) {
    if (!examples[fold].empty()) parts.push_back(evaluate(rank, models[fold], select(set, examples[fold])));
  }
  const Watchdog::Phase scoring(rank.world.watchdog(), kScoring);
  Metrics metrics;
  rank.world.together([&] { metrics = pooled(models[0], parts); });
  return metrics;
}

void predict_out_of_fold(const Rank& rank, const std::vector<Job>& models, const DataSet& set,
                         const PredictionFile& file, bool says_folds) {
  const std::vector<std::vector<int>> examples = examples_by_model(rank.world, models.size(), set);
  Names wide_heads;
  for (const Job& model : models) std::ranges::copy(wide_heads_of(model), std::back_inserter(wide_heads));
  std::vector<int32_t> fold_of(set.examples());
  std::optional<FoldRows> waiting;
  std::unique_ptr<RowWriter> writer;
  for (int fold = 0; fold < std::ssize(models); ++fold) {
    if (examples[fold].empty()) continue;
    for (const int example : examples[fold]) fold_of[example] = fold;
    OutputArrays outputs(rank, models[fold], select(set, examples[fold]), file.choice, wide_heads);
    if (!waiting) {
      waiting.emplace(file, outputs.arrays());
      writer = file.open(rank.world, set, arrays_of_file(outputs.arrays(), set.examples(), says_folds));
    }
    outputs.run([&](const auto& rows) { waiting->add(fold, rows); }, file.wants_stop);
  }
  rank.world.together([&] {
    if (writer && waiting) waiting->write_in_order(fold_of, *writer, says_folds);
  });
  PredictionFile::commit(rank.world, writer.get());
}

}  // namespace lockstep
