#include "runtime/folds/fold_training.hpp"

#include <algorithm>
#include <memory>

#include "kernels/core/error.hpp"
#include "runtime/analysis/samples.hpp"
#include "runtime/data/columns/views.hpp"
#include "runtime/folds/out_of_fold.hpp"
#include "runtime/results/report.hpp"
#include "runtime/run_folder/run_folder.hpp"
#include "runtime/weights/weight_files.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

// Of the next fold only. An example that several models scored would count more than once in the test for overtraining.
DataSet training_sample(const Job& job, int fold, int count) {
  constexpr int kMostInAll = 20'000;
  std::vector<int> examples = Folds{count}.examples_of(job.train)[(fold + 1) % count];
  if (examples.empty()) return {};
  const int most = std::max(kMostInAll / count, job.settings.batch);
  const DataSet set = select(job.train, std::move(examples));
  return sample_of(set, std::min(most, set.examples()));
}

Scores scores_of(const Metrics& metrics, size_t head) {
  const auto& scores = (metrics.heads.empty() ? metrics : metrics.heads[head]).scores;
  return scores ? *scores : Scores{};
}

class FoldTraining {
 public:
  FoldTraining(const Rank& rank, const FoldJobs& folds, const TrainerOptions& options)
      : rank_(rank), folds_(folds), options_(options), count_(static_cast<int>(folds.jobs.size())) {
    rank.world.together([&] {
      if (!rank.world.is_root()) return;
      if (options.folder.empty()) refuse("the run folder needs a name");
      if (has_begun(options.folder))
        refuse("{} holds the run of a job without folds; choose another run folder", options.folder.string());
      folder_ = std::make_unique<RunFolder>(options.folder, folds.text);
    });
  }

  void train(int fold) {
    const Job& job = folds_.jobs[fold];
    if (fold > 0) stop_if_asked(fold);
    say(fmt::format("Fold {} of 0 to {}: its {} examples are held out", fold, count_ - 1, job.test.examples()));
    TrainerOptions own = options_;
    own.folder = RunFolder::of_fold(options_.folder, fold);
    const bool had_report = fs::exists(own.folder / RunFolder::kReportFile);
    Trainer trainer(rank_, job, own);
    on_root([&] {
      // Only now is it known that the folder holds no other job's folds.
      if (!folder_->has_same_job_file()) write_file(folder_->destination(RunFolder::kJobFile), folds_.text);
      if (!had_report || !fs::exists(own.folder / RunFolder::kReportFile)) clear_results();
    });
    trainer.run();
    steps_ += trainer.steps_done();
    held_.push_back(trainer.evaluate(job.test));
    if (const DataSet sample = training_sample(job, fold, count_)) seen_.push_back(trainer.evaluate(sample));
  }

  Metrics finish() {
    const Watchdog::Phase scoring(rank_.world.watchdog(), kScoring);
    Metrics all;
    on_root([&] {
      all = pooled(folds_.jobs[0], held_);
      if (!folder_->has_report()) write_results(all);
    });
    say(fmt::format("The models are in {} to {}, beside {}\n", RunFolder::of_fold(options_.folder, 0).string(),
                    RunFolder::of_fold("", count_ - 1).string(), RunFolder::kReportFile));
    return all;
  }

 private:
  void on_root(const std::function<void()>& work) const {
    rank_.world.together([&] {
      if (folder_) work();
    });
  }

  void say(const std::string& text) const {
    if (options_.sink != nullptr) options_.sink->on_notice(text);
  }

  // A short run may end before its steps have carried the request.
  void stop_if_asked(int fold) const {
    double asking = options_.sink != nullptr && options_.sink->wants_stop() ? 1 : 0;
    rank_.world.sum({&asking, 1});
    if (asking == 0) return;
    say(fmt::format("Stopped on request before fold {}; the same command resumes", fold));
    throw Stopped();
  }

  void clear_results() {
    folder_->check_is_still_ours();
    for (const char* name : {RunFolder::kReportFile, RunFolder::kMetricsFile}) fs::remove(options_.folder / name);
    folder_->remove_drafts();
  }

  // The report comes last, and marks the run as finished.
  void write_results(const Metrics& all) {
    const Job& job = folds_.jobs[0];
    const std::string line = MetricsLog::line_of(steps_, 1, all.named("test"));
    write_file(folder_->destination(RunFolder::kMetricsFile), line);
    Report report{.title = fs::canonical(options_.folder).filename().string(), .job_text = folds_.text};
    report.summary = fmt::format(
        "{} examples in {} folds. Each is scored by the model that never saw it. The training curves and the "
        "features' ranks are in each fold's own report.",
        job.schema.examples, count_);
    report.curves = curves_in(line);
    report.held_name = "out-of-fold";
    const Metrics seen = seen_.empty() ? Metrics{} : pooled(job, seen_);
    for (size_t head = 0; const std::string& name : job.head_names()) {
      report.heads.push_back({name, job.schema.of_head(name).classes, scores_of(seen, head), scores_of(all, head)});
      ++head;
    }
    write_file(folder_->destination(RunFolder::kReportFile), report.html());
  }

  const Rank& rank_;
  const FoldJobs& folds_;
  const TrainerOptions& options_;
  int count_, steps_ = 0;
  std::unique_ptr<RunFolder> folder_;  // on the root
  std::vector<Metrics> held_, seen_;   // each model's, for its fold and for some of its training set
};

}  // namespace

Metrics train_folds(const Rank& rank, const FoldJobs& folds, const TrainerOptions& options) {
  FoldTraining training(rank, folds, options);
  for (int fold = 0; fold < std::ssize(folds.jobs); ++fold) training.train(fold);
  return training.finish();
}

}  // namespace lockstep
