#include "runtime/data/columns/views.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

// Forwards runs of examples to the columns that hold them.
class RowView : public Column {
 public:
  using Column::Column;

  void read(int64_t first, int64_t count, void* out) const override {
    for_each_run(first, count, [&](const Run& run, int64_t done) {
      std::byte* to = static_cast<std::byte*>(out) + done * example_bytes();
      const Format& theirs = run.column->format();
      if (theirs.type == format().type && theirs.scale == format().scale) {
        run.column->read(run.first, run.count, to);
      } else {
        std::memcpy(to, run.column->values(run.first, run.count).data(), run.count * example_bytes());
      }
    });
  }

  void read_exact(int64_t first, int64_t count, double* out) const override {
    for_each_run(first, count, [&](const Run& run, int64_t done) {
      run.column->read_exact(run.first, run.count, out + done * example_elements());
    });
  }

  void prefetch(int64_t example) const override {
    const Run run = run_at(example, 1);
    run.column->prefetch(run.first);
  }

  Origin origin(int64_t example) const override {
    const Run run = run_at(example, 1);
    return run.column->origin(run.first);
  }

 protected:
  struct Run {
    const Column* column;
    int64_t first, count;
  };
  virtual Run run_at(int64_t example, int64_t most) const = 0;

 private:
  template <class Visit>
  void for_each_run(int64_t first, int64_t count, Visit visit) const {
    for (int64_t done = 0; done < count;) {
      const Run run = run_at(first + done, count - done);
      visit(run, std::exchange(done, done + run.count));
    }
  }
};

class Concatenation : public RowView {
 public:
  Concatenation(Format format, std::vector<ColumnPtr> parts) : RowView(std::move(format)), parts_(std::move(parts)) {
    for (const ColumnPtr& part : parts_) starts_.push_back(starts_.back() + part->examples());
  }

 private:
  Run run_at(int64_t example, int64_t most) const override {
    const size_t part = std::ranges::upper_bound(starts_, example) - starts_.begin() - 1;
    return {parts_[part].get(), example - starts_[part], std::min(most, starts_[part + 1] - example)};
  }

  std::vector<ColumnPtr> parts_;
  std::vector<int64_t> starts_{0};
};

class Selection : public RowView {
 public:
  Selection(Format format, ColumnPtr all, std::shared_ptr<const std::vector<int>> rows)
      : RowView(std::move(format)), all_(std::move(all)), rows_(std::move(rows)) {}

  void pick(std::span<const int> examples, void* out) const override { all_->pick(rows_of(examples), out); }
  void pick_exact(std::span<const int> examples, double* out) const override {
    all_->pick_exact(rows_of(examples), out);
  }

 private:
  std::vector<int> rows_of(std::span<const int> examples) const {
    std::vector<int> rows(examples.size());
    std::ranges::transform(examples, rows.begin(), [&](int example) { return (*rows_)[example]; });
    return rows;
  }

  Run run_at(int64_t example, int64_t most) const override {
    const int* rows = &(*rows_)[example];
    int64_t count = 1;
    while (count < most && rows[count] == rows[0] + count) ++count;
    return {all_.get(), rows[0], count};
  }

  ColumnPtr all_;
  std::shared_ptr<const std::vector<int>> rows_;
};

class Stack : public ExactColumn {
 public:
  Stack(Format format, std::vector<ColumnPtr> features)
      : ExactColumn(std::move(format)), features_(std::move(features)) {}

  void read_exact(int64_t first, int64_t count, double* out) const override {
    interleave(count, out, [&](const Column& feature, double* values) { feature.read_exact(first, count, values); });
  }

  void pick_exact(std::span<const int> examples, double* out) const override {
    interleave(examples.size(), out,
               [&](const Column& feature, double* values) { feature.pick_exact(examples, values); });
  }

 private:
  template <class Read>
  void interleave(size_t count, double* out, Read read_feature) const {
    std::vector<double> values(count * features_[0]->example_elements());
    for (size_t feature = 0; feature < features_.size(); ++feature) {
      read_feature(*features_[feature], values.data());
      for (size_t i = 0; i < values.size(); ++i) out[i * features_.size() + feature] = values[i];
    }
  }

  std::vector<ColumnPtr> features_;
};

class ValidStepsFirst : public ExactColumn {
 public:
  ValidStepsFirst(ColumnPtr input, ColumnPtr mask)
      : ExactColumn({input->name(), input->format().shape}), input_(std::move(input)), mask_(std::move(mask)) {}

  void read_exact(int64_t first, int64_t count, double* out) const override {
    input_->read_exact(first, count, out);
    const std::vector<float> valid = mask_->values(first, count);
    const int64_t steps = mask_->example_elements();
    const int64_t features = example_elements() / steps;
    for (int64_t from = 0, to = 0; from < count * steps; ++from) {
      if (from % steps == 0) to = from;
      if (valid[from] != 0) std::memmove(out + features * to++, out + features * from, features * sizeof(double));
    }
  }

  Origin origin(int64_t example) const override { return input_->origin(example); }

 private:
  ColumnPtr input_, mask_;
};

// Rounds `count` examples, in chunks that stay in the cache. fill(done, now, exact) gives the next of them.
template <class Fill>
void round_in_chunks(int64_t count, int elements, void* out, Fill fill) {
  const int64_t chunk = std::min<int64_t>(count, ceil_div(1 << 13, elements));
  const auto exact = std::make_unique_for_overwrite<double[]>(chunk * elements);
  for (int64_t done = 0; done < count; done += chunk) {
    const int64_t now = std::min(chunk, count - done);
    fill(done, now, exact.get());
    std::copy_n(exact.get(), now * elements, static_cast<float*>(out) + done * elements);
  }
}

}  // namespace

void ExactColumn::read(int64_t first, int64_t count, void* out) const {
  round_in_chunks(count, example_elements(), out,
                  [&](int64_t done, int64_t now, double* exact) { read_exact(first + done, now, exact); });
}

void ExactColumn::pick(std::span<const int> examples, void* out) const {
  round_in_chunks(std::ssize(examples), example_elements(), out,
                  [&](int64_t done, int64_t now, double* exact) { pick_exact(examples.subspan(done, now), exact); });
}

ColumnPtr concatenate(std::vector<ColumnPtr> parts) {
  if (parts.size() == 1) return parts[0];
  const Column& first = *parts.at(0);
  Column::Format format = first.format();
  format.name = fmt::format("{} with {} more", first.name(), parts.size() - 1);
  for (const ColumnPtr& part : std::span(parts).subspan(1)) {
    if (part->example_shape() != first.example_shape() && part->example_elements() + first.example_elements() > 2) {
      refuse("{} has examples of shape {}, but {} has {}; the files of a set must agree, so pad sequences alike",
             part->name(), to_text(part->example_shape()), first.name(), to_text(first.example_shape()));
    }
    format.shape[0] += part->examples();
    if (part->format().type != format.type || part->format().scale != format.scale)
      format = {format.name, format.shape};
  }
  return std::make_shared<Concatenation>(format, std::move(parts));
}

ColumnPtr stack(std::vector<ColumnPtr> features, const std::string& name) {
  Shape shape = features.at(0)->format().shape;
  for (const ColumnPtr& feature : features) {
    if (feature->format().shape == shape) continue;
    refuse("{} has shape {}, but {} has {}; name arrays of one shape", feature->name(),
           to_text(feature->format().shape), features[0]->name(), to_text(shape));
  }
  shape.push_back(std::ssize(features));
  return std::make_shared<Stack>(Column::Format{name, shape}, std::move(features));
}

DataSet select(const DataSet& set, std::vector<int> rows) {
  const auto shared = std::make_shared<const std::vector<int>>(std::move(rows));
  return set.transformed([&](const ColumnPtr& column) {
    Column::Format format = column->format();
    format.shape[0] = std::ssize(*shared);
    return std::make_shared<Selection>(format, column, shared);
  });
}

DataSet with_mask_as_lengths(DataSet set) {
  const ColumnPtr mask = set.length;
  std::vector<float> lengths(mask->examples());
  for (int example = 0; example < mask->examples(); ++example) {
    float step = 0;
    for (const float valid : mask->values(example, 1)) {
      if (valid != 0 && valid != 1)
        refuse("{}: example {} has the value {}, but a mask of valid steps holds 0 and 1", mask->name(), example,
               valid);
      set.has_moved_steps |= valid != 0 && lengths[example] < step;
      lengths[example] += valid;
      ++step;
    }
  }
  if (set.has_moved_steps) set.input = std::make_shared<ValidStepsFirst>(set.input, mask);
  set.length = array_in_memory({mask->examples()}, std::move(lengths), mask->name());
  return set;
}

}  // namespace lockstep
