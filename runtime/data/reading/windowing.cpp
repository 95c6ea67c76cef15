#include "runtime/data/reading/windowing.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "kernels/core/error.hpp"
#include "runtime/data/columns/window_view.hpp"

namespace lockstep {
namespace {

constexpr int kLeftOut = -1;

std::vector<double> exact_values(const ColumnPtr& column) {
  std::vector<double> values(column ? element_count(column->format().shape) : 0);
  if (column) column->read_exact(0, column->examples(), values.data());
  return values;
}

void check_has_plain_rows(const DataSet& set) {
  for (const auto& [role, column] : set.roles()) {
    if (!column) continue;
    if (role.starts_with("length")) refuse("data.window makes sequences of one length, so give no `{}`", role);
    if (column->format().shape.size() > 2)
      refuse("data.window needs a long table, but {} has shape {}", column->name(), to_text(column->format().shape));
  }
}

class WindowFinder {
 public:
  WindowFinder(const DataSet& set, const ReadOptions& options, bool goes_by_time)
      : options_(options), goes_by_time_(goes_by_time), is_blank_(exact_values(set.blank)) {
    windows_.steps = options.window.steps;
    windows_.ahead = options.window.ahead.empty() ? std::vector{1} : options.window.ahead;
    if (!options.keeps_all_rows) folds_ = exact_values(set.fold);
    if (!set.target && set.targets.empty()) return;
    lead_ = std::ranges::max(windows_.ahead);
    if (options.missing.drops_unlabelled()) find_unlabelled(set);
  }

  int span() const { return windows_.steps + lead_; }
  int64_t unlabelled() const { return unlabelled_; }

  void add(const Piece& file) {
    const std::vector<double> names = exact_values(file.series), times = exact_values(file.time);
    std::map<double, std::vector<Row>> all_series;
    for (int row = 0; row < file.rows(); ++row) {
      const Fate fate = file.fates.empty() ? Fate::kept : file.fates[row];
      const bool is_there = fate == Fate::kept || (fate == Fate::unselected && options_.keeps_all_rows);
      const Row entry{row, is_there ? next_example_++ : kLeftOut, times.empty() ? row : times[row]};
      const double name = names.empty() ? 0 : names[row];
      if (fate == Fate::kept && (std::isnan(name) || std::isnan(entry.time)))
        refuse("{} has a gap at index {}; mend it", (std::isnan(name) ? file.series : file.time)->name(), row);
      if (!std::isnan(name)) all_series[name].push_back(entry);
    }
    for (auto& [name, rows] : all_series) {
      if (file.time) put_in_order(rows, file);
      add_series(rows);
    }
  }

  Windows finish() {
    std::ranges::sort(windows_.starts, {}, [&](int start) { return windows_.rows[start + windows_.steps - 1]; });
    return std::move(windows_);
  }

 private:
  struct Row {
    int in_file, example;
    double time;
  };

  void find_unlabelled(const DataSet& set) {
    is_unlabelled_.resize(set.examples());
    for (const std::string& head : set.target_names()) {
      const DataSet part = set.of_head(head);
      for (const ColumnPtr& column : {part.target, part.weight}) {
        const std::vector<double> values = exact_values(column);
        for (size_t i = 0; i < values.size(); ++i) {
          if (std::isnan(values[i])) is_unlabelled_[i / column->example_elements()] = true;
        }
      }
    }
  }

  void put_in_order(std::vector<Row>& rows, const Piece& file) const {
    // A row without a time parts its neighbours in the file.
    for (size_t i = 0; i < rows.size(); ++i) {
      if (!std::isnan(rows[i].time)) continue;
      const double next = i + 1 < rows.size() ? rows[i + 1].time : NAN;
      rows[i] = {rows[i].in_file, kLeftOut,
                 i == 0             ? -INFINITY
                 : std::isnan(next) ? rows[i - 1].time
                                    : (rows[i - 1].time + next) / 2};
    }
    if (file.may_sort) std::ranges::stable_sort(rows, {}, &Row::time);
    const Row* before = nullptr;
    for (const Row& row : rows) {
      if (row.example == kLeftOut) continue;
      if (before != nullptr && before->time >= row.time) {
        refuse(
            "{}: row {} {} row {}. If the table has several series, name their column in data.window.by. Else name a "
            "column to sort by in data.window.time, or set that to false for the order of the file",
            file.time->name(), row.in_file + 1, before->time == row.time ? "has the same time as" : "is earlier than",
            before->in_file + 1);
      }
      before = &row;
    }
  }

  bool is_in_same_fold(int a, int b) const { return folds_.empty() || folds_[a] == folds_[b]; }

  bool lacks_a_label(int start) const {
    const auto lacks = [&](int ahead) { return is_unlabelled_[windows_.rows[start + windows_.steps - 1 + ahead]]; };
    return !is_unlabelled_.empty() && std::ranges::any_of(windows_.ahead, lacks);
  }

  void add_series(const std::vector<Row>& rows) {
    const size_t first = windows_.rows.size();
    int unbroken = 0;
    for (const Row& row : rows) {
      if (row.example == kLeftOut || (!is_blank_.empty() && is_blank_[row.example] != 0)) {
        unbroken = 0;
        continue;
      }
      unbroken = unbroken > 0 && is_in_same_fold(row.example, windows_.rows.back()) ? unbroken + 1 : 1;
      windows_.rows.push_back(row.example);
      windows_.times.push_back(row.time);
      if (unbroken < span()) continue;
      const int start = static_cast<int>(windows_.rows.size()) - span();
      if (lacks_a_label(start)) {
        ++unlabelled_;
      } else {
        windows_.starts.push_back(start);
      }
    }
    // Without times, each series gives its last rows to the held-out sets.
    const std::span times = std::span(windows_.times).subspan(first);
    for (size_t i = 0; i < times.size() && !goes_by_time_; ++i)
      times[i] = static_cast<double>(i) / static_cast<double>(times.size());
  }

  const ReadOptions& options_;
  bool goes_by_time_;
  std::vector<double> is_blank_, folds_;
  std::vector<bool> is_unlabelled_;
  int lead_ = 0;  // rows that a window needs after its last one
  int next_example_ = 0;
  int64_t unlabelled_ = 0;
  Windows windows_;
};

}  // namespace

DataSet cut_into_windows(const DataSet& set, const std::vector<Piece>& files, const ReadOptions& options,
                         Names& notes) {
  check_has_plain_rows(set);
  WindowFinder finder(set, options, std::ranges::all_of(files, [](const Piece& file) { return file.time != nullptr; }));
  for (const Piece& file : files) finder.add(file);
  const auto windows = std::make_shared<const Windows>(finder.finish());
  if (windows->starts.empty()) {
    refuse(
        "{} gives no window, which takes {} successive rows of one file, series and fold, with none left out between "
        "them; give more rows, or change data.window",
        set.name(), finder.span());
  }
  if (finder.unlabelled() > 0)
    notes.push_back(
        fmt::format("{} has gaps; dropped {} window(s) without a target or a weight", set.name(), finder.unlabelled()));
  return as_windows(set, windows);
}

}  // namespace lockstep
