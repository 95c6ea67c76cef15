#include "runtime/train/run_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "kernels/core/error.hpp"
#include "runtime/analysis/permutation.hpp"
#include "runtime/analysis/samples.hpp"
#include "runtime/data/loading/given_batches.hpp"
#include "runtime/results/report.hpp"

namespace lockstep {
namespace {

// A sample would break the lanes of a stateful model.
bool scores_a_sample(const Job& job) {
  return given_input(job.train) == nullptr && !job.model.is_stateful && !job.vocabulary &&
         job.train.first_input().format().index_bound == 0;
}

int64_t sample_size(const Job& job) {
  constexpr int64_t kMostExamples = 20'000, kMostBytes = int64_t{16} << 20U;
  return std::min(kMostExamples,
                  ceil_div(kMostBytes, static_cast<int64_t>(stored_bytes(job.train) / job.train.examples())));
}

// Null if there is nothing to rank.
const DataSet* set_to_rank(const Job& job) {
  const DataSet* set = job.valid ? &job.valid : scores_a_sample(job) ? &job.train : nullptr;
  return set != nullptr && has_features_to_rank(job, *set) ? set : nullptr;
}

// The programs before have had their last launch.
void give_up_arena(Replica& replica) {
  replica.device().finish();
  *replica.arena = {};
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
  const Job& job = replica.job;
  if (replica.device().kind() == DeviceKind::cpu || !scores_a_sample(job)) return;
  const size_t training_bytes = replica.arena->bytes;
  replica.rank.world.together([&] {
    const Evaluator planned(replica, sample_of(job.train, sample_size(job)));
    if (const DataSet* set = set_to_rank(job)) foresee_ranking(replica, *set);
  });
  replica.arena->bytes = training_bytes;
}

void write_report(Plan& plan, RunFolder* folder, int steps_done) {
  Replica& replica = plan.replica();
  const Job& job = replica.job;
  const World& world = replica.rank.world;
  Report report{.job_text = job.text, .watched_metric = job.watched_metric(), .has_best_weights = job.keeps_best()};
  for (const std::string& head : job.head_names()) report.heads.push_back({head, job.schema.of_head(head).classes});
  if (plan.valid() != nullptr) take_scores(*plan.valid(), report, &HeadScores::held);
  if (scores_a_sample(job)) {
    give_up_arena(replica);
    take_scores(*Evaluator::started(replica, sample_of(job.train, sample_size(job)), false), report,
                &HeadScores::train);
  }
  if (const DataSet* set = set_to_rank(job)) {
    give_up_arena(replica);
    report.ranking = rank_features(replica, *set, int64_t{steps_done} * plan.step().loader().sharding().batch);
    report.ranking_note =
        "Ranking the features would have slowed so short a run. To rank them: lockstep eval RUN --ranking";
  }
  world.together([&] {
    if (folder == nullptr) return;
    folder->check_is_still_ours();
    report.title = std::filesystem::canonical(folder->path()).filename().string();
    report.summary = summary_of(plan);
    if (scores_a_sample(job)) report.inputs = input_samples(job, sample_size(job), report.heads, report.ranking);
    report.curves = folder->metrics().curves();
    write_file(folder->destination(RunFolder::kReportFile), report.html());
  });
}

}  // namespace lockstep
