#include "runtime/train/run_report.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "runtime/data/columns/views.hpp"
#include "runtime/data/loading/given_batches.hpp"
#include "runtime/results/report.hpp"

namespace lockstep {
namespace {

// A sample would break the lanes of a stateful model.
bool scores_a_sample(const Job& job) {
  return given_input(job.train) == nullptr && !job.model.is_stateful && !job.vocabulary &&
         job.train.first_input().format().index_bound == 0;
}

// Spread over the whole set, which may be sorted by class.
DataSet sample_of(const Job& job) {
  constexpr int64_t kMostExamples = 20'000, kMostBytes = int64_t{16} << 20U;
  const int all = job.train.examples();
  const auto each = static_cast<int64_t>(stored_bytes(job.train) / all);
  const int64_t most = std::min(kMostExamples, ceil_div(kMostBytes, each));
  const auto count = std::min<int64_t>(all, most);
  std::vector<int> rows(count);
  for (int i = 0; i < count; ++i) rows[i] = permuted(i, all, 0, 0);
  std::ranges::sort(rows);
  return select(job.train, std::move(rows));
}

void take_scores(Evaluator& evaluator, Report& report, Scores HeadScores::*set) {
  for (size_t head = 0; Scores & scores : evaluator.scores()) report.heads[head++].*set = std::move(scores);
}

std::string summary_of(Plan& plan) {
  const Replica& replica = plan.replica();
  const Job& job = replica.job;
  Names losses;
  for (const Head& head : job.all_heads())
    losses.push_back(head.loss.name + (head.name.empty() ? "" : " for " + head.name));
  return fmt::format("{} training and {} validation examples, in batches of {} on {} x {}, with {}.",
                     given_input(job.train) != nullptr ? "A program's own" : std::to_string(job.train.examples()),
                     job.valid ? job.valid.examples() : 0, plan.step().loader().sharding().batch,
                     replica.rank.world.size(), replica.device().name(), fmt::join(losses, " and "));
}

}  // namespace

void foresee_report(Replica& replica) {
  if (replica.device().kind() == DeviceKind::cpu || !scores_a_sample(replica.job)) return;
  const size_t training_bytes = replica.arena->bytes;
  replica.rank.world.together([&] { const Evaluator planned(replica, sample_of(replica.job)); });
  replica.arena->bytes = training_bytes;
}

void write_report(Plan& plan, RunFolder* folder) {
  Replica& replica = plan.replica();
  const Job& job = replica.job;
  const World& world = replica.rank.world;
  Report report{.job_text = job.text, .watched_metric = job.watched_metric(), .has_best_weights = job.keeps_best()};
  for (const std::string& head : job.head_names()) report.heads.push_back({head, job.schema.of_head(head).classes});
  if (plan.valid() != nullptr) take_scores(*plan.valid(), report, &HeadScores::held);
  if (scores_a_sample(job)) {
    replica.device().finish();
    *replica.arena = {};
    take_scores(*Evaluator::started(replica, sample_of(job), false), report, &HeadScores::train);
  }
  world.together([&] {
    if (folder == nullptr) return;
    folder->check_is_still_ours();
    report.title = std::filesystem::canonical(folder->path()).filename().string();
    report.summary = summary_of(plan);
    report.curves = folder->metrics().curves();
    write_file(folder->destination(RunFolder::kReportFile), report.html());
  });
}

}  // namespace lockstep
