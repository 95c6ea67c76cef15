#include "runtime/data/columns/window_view.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/data/columns/views.hpp"

namespace lockstep {
namespace {

// An example is the rows at those `offsets` from a window's start.
class WindowColumn : public ExactColumn {
 public:
  WindowColumn(const Shape& shape, ColumnPtr all, std::shared_ptr<const Windows> cut, std::vector<int> offsets)
      : ExactColumn({all->name(), shape}),
        table(std::move(all)),
        windows(std::move(cut)),
        offsets_(std::move(offsets)) {}

  void read_exact(int64_t first, int64_t count, double* out) const override {
    std::vector<int> examples(count);
    std::iota(examples.begin(), examples.end(), static_cast<int>(first));
    pick_exact(examples, out);
  }

  void pick_exact(std::span<const int> examples, double* out) const override {
    for (const int example : examples) {
      const int* rows = &windows->rows[windows->starts[example]];
      for (size_t step = 0, count = 0; step < offsets_.size(); step += count) {
        const int first = rows[offsets_[step]];
        for (count = 1;
             step + count < offsets_.size() && rows[offsets_[step + count]] == first + static_cast<int>(count);)
          ++count;
        table->read_exact(first, static_cast<int64_t>(count), out);
        out += count * table->example_elements();
      }
    }
  }

  ColumnPtr table;
  std::shared_ptr<const Windows> windows;

 private:
  std::vector<int> offsets_;
};

// `input` may be a selection of them.
const WindowColumn* windows_behind(const Column& input) {
  return dynamic_cast<const WindowColumn*>(input.origin(0).column);
}

std::vector<int> starts_of(const Column& input, const Windows& windows) {
  std::vector<int> starts(input.examples());
  for (int example = 0; example < input.examples(); ++example)
    starts[example] = windows.starts[input.origin(example).example];
  return starts;
}

}  // namespace

DataSet as_windows(const DataSet& set, const std::shared_ptr<const Windows>& windows) {
  const int64_t count = std::ssize(windows->starts);
  const int last = windows->steps - 1;
  std::vector<int> steps(windows->steps), horizons;
  std::iota(steps.begin(), steps.end(), 0);
  for (const int ahead : windows->ahead) horizons.push_back(last + ahead);
  const auto at = [&](const ColumnPtr& column, const std::vector<int>& offsets) -> ColumnPtr {
    Shape shape = column->format().shape;
    shape[0] = count;
    if (offsets.size() > 1) shape = {count, std::ssize(offsets) * column->example_elements()};
    return std::make_shared<WindowColumn>(shape, column, windows, offsets);
  };
  const auto cut_input = [&](ColumnPtr& input) {
    if (input)
      input = std::make_shared<WindowColumn>(Shape{count, windows->steps, input->example_elements()}, input, windows,
                                             steps);
  };
  const auto cut_head = [&](ColumnPtr& target, ColumnPtr& weight) {
    if (target) target = at(target, horizons);
    if (weight) weight = at(weight, {horizons[0]});
  };
  DataSet cut = set;
  cut_input(cut.input);
  for (NamedInput& input : cut.inputs) cut_input(input.values);
  cut_head(cut.target, cut.weight);
  for (NamedTarget& target : cut.targets) cut_head(target.values, target.weight);
  if (cut.fold) cut.fold = at(cut.fold, {last});
  cut.blank = nullptr;
  return cut;
}

std::vector<int> last_rows_of_windows(const Column& input) {
  const Windows& windows = *windows_behind(input)->windows;
  std::vector<int> rows = starts_of(input, windows);
  for (int& row : rows) row = windows.rows[row + windows.steps - 1];
  return rows;
}

ColumnPtr rows_in_windows(const Column& input) {
  const WindowColumn* column = windows_behind(input);
  if (column == nullptr || input.format().is_standardized) return nullptr;
  const Windows& windows = *column->windows;
  std::vector<int> starts = starts_of(input, windows), rows;
  std::ranges::sort(starts);
  int next = 0;
  for (const int start : starts) {
    for (next = std::max(next, start); next < start + windows.steps; ++next) rows.push_back(windows.rows[next]);
  }
  return select({.input = column->table}, std::move(rows)).input;
}

std::optional<std::array<std::vector<int>, 3>> split_by_time(const Column& input, double test_share,
                                                             double valid_share) {
  const WindowColumn* column = windows_behind(input);
  if (column == nullptr) return std::nullopt;
  const Windows& windows = *column->windows;
  std::vector<double> times = windows.times;
  const auto start_of_last = [&](double share) {
    const int64_t count = std::min<int64_t>(std::llround(share * static_cast<double>(times.size())), std::ssize(times));
    if (count == 0) return double{INFINITY};
    std::ranges::nth_element(times, times.end() - count);
    return *(times.end() - count);
  };
  const double test_start = start_of_last(test_share), valid_start = start_of_last(test_share + valid_share);
  const auto set_at = [&](int place) {
    return windows.times[place] >= test_start ? 0 : windows.times[place] >= valid_start ? 1 : 2;
  };
  const int reach = windows.steps - 1 + std::ranges::max(windows.ahead);
  std::array<std::vector<int>, 3> sets;
  for (int example = 0; const int start : starts_of(input, windows)) {
    if (set_at(start) == set_at(start + reach)) sets[set_at(start)].push_back(example);
    ++example;
  }
  return sets;
}

}  // namespace lockstep
