#include "runtime/saved_model/recording.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <set>

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

// Sizes are fitted at this batch and the next. At a size of 1, builders skip operations that would change nothing.
constexpr int64_t kFittedBatch = 3;
// Up to so many steps, some axis is likely to have that size.
constexpr int64_t kFewSteps = 3;

// NaN equals itself here.
bool is_same(const Attributes& a, const Attributes& b) {
  return std::ranges::equal(a, b, [](const auto& one, const auto& other) {
    const auto *x = std::get_if<float>(&one.second), *y = std::get_if<float>(&other.second);
    if (x == nullptr || y == nullptr) return one == other;
    return one.first == other.first && std::bit_cast<uint32_t>(*x) == std::bit_cast<uint32_t>(*y);
  });
}

// The layer of the first operation at which `fitted`, given `sizes`, departs from `traced`.
std::optional<std::string> first_difference(const SavedGraph& fitted, const SavedGraph& traced, const Sizes& sizes) {
  const auto [mine, theirs] =
      std::ranges::mismatch(fitted.operations, traced.operations, [&](const auto& a, const auto& b) {
        return a.kind == b.kind && a.operands == b.operands && is_same(a.attributes_at(sizes), b.attributes);
      });
  if (mine != fitted.operations.end()) return mine->layer;
  if (theirs != traced.operations.end()) return theirs->layer;
  return fitted.outputs == traced.outputs ? std::nullopt : std::optional<std::string>("");
}

// What is left if the operations that builders may skip are taken out, and with them the numbers of all values.
SavedGraph outline_of(SavedGraph graph) {
  static const std::set<std::string_view> kSkipped{"reshape", "broadcast", "sum", "cast"};
  std::erase_if(graph.operations, [](const SavedOperation& op) { return kSkipped.contains(op.kind->name); });
  for (SavedOperation& op : graph.operations) op.operands.clear();
  graph.outputs.clear();
  return graph;
}

std::vector<Spec> specs_of(const std::vector<Value>& values) {
  std::vector<Spec> specs(values.size());
  std::ranges::transform(values, specs.begin(), [](Value value) { return value ? value.spec() : Spec{}; });
  return specs;
}

Shape with_entry(Shape steps, size_t axis, int64_t count) {
  steps[axis] = count;
  return steps;
}

// Traces at the fitted batch and the next, with the same steps.
struct TracePair {
  SavedGraph narrow, wide;
};

// `longer` has one more step than `base` on each free axis in turn. Empty if the traces do not line up.
FreeShape fitted_sizes(size_t op, const std::string& attribute, const Shape& steps, const TracePair& base,
                       const std::map<size_t, TracePair>& longer) {
  const auto sizes_in = [&](const SavedGraph& trace) {
    return op < trace.operations.size() ? trace.operations[op].sizes_of(attribute) : FreeShape{};
  };
  const FreeShape first = sizes_in(base.narrow), wider = sizes_in(base.wide);
  if (wider.size() != first.size()) return {};
  FreeShape sizes(first.size());
  for (size_t k = 0; k < sizes.size(); ++k) sizes[k].per_example = wider[k].constant - first[k].constant;
  for (const auto& [axis, pair] : longer) {
    const FreeShape narrow = sizes_in(pair.narrow), wide = sizes_in(pair.wide);
    if (narrow.size() != first.size() || wide.size() != first.size()) return {};
    for (size_t k = 0; k < sizes.size(); ++k) {
      const int64_t gain = narrow[k].constant - first[k].constant;
      const int64_t per_row = wide[k].constant - wider[k].constant - gain;
      if (gain != 0 || per_row != 0) sizes[k].slopes[axis] = {gain - per_row * kFittedBatch, per_row};
      sizes[k].per_example -= per_row * steps[axis];
    }
  }
  for (size_t k = 0; k < sizes.size(); ++k) sizes[k].constant = first[k].constant - sizes[k].at({kFittedBatch, steps});
  return sizes;
}

class Recorder {
 public:
  // For each free axis, the steps at which it is fitted, along with one more.
  using FittedSteps = std::map<size_t, int64_t>;

  Recorder(const GraphOptions& options, const std::vector<StepAxis>& trained, const Tracer& trace)
      : options_(options), trained_(least_steps(trained)), trace_(trace) {}

  SavedGraph with_fixed_steps(const std::vector<StepAxis>& axes) const {
    SavedGraph graph = fitted({});
    graph.axes = axes;
    constexpr int64_t kLargeBatch = 258;  // which the shape rules may refuse for its size alone
    for (const int64_t batch : {int64_t{2}, kFittedBatch + 1, int64_t{7}, kLargeBatch}) {
      if (batch == kLargeBatch && !outputs_at(graph, {batch, trained_})) continue;
      if (const auto layer = first_difference(graph, traced({batch, trained_}), {batch, trained_})) {
        refuse("{} changes with the size of the batch; treat each example alike, whatever their number",
               place_of(*layer));
      }
    }
    return graph;
  }

  // Frees `axis` too, beside those that are free among `axes`. Empty unless that gives a graph for the trained steps
  // and for others.
  std::optional<SavedGraph> with_free_steps(const std::vector<StepAxis>& axes, size_t axis, const FittedSteps& at) const
      try {
    SavedGraph graph = fitted(at);
    graph.axes = axes;
    StepAxis& range = graph.axes[axis];
    range.least = 1;
    range.most = StepAxis::kUnbounded;
    if (!holds(graph, trained_)) return std::nullopt;
    const int64_t limit = std::max(kMostStepsTried, 2 * trained_[axis]);
    const int64_t least = farthest(graph, axis, 1), most = farthest(graph, axis, limit);
    range.least = least;
    if (most < limit) range.most = most;
    return range.is_free() && (at.size() == 1 || holds_at_corners(graph)) ? std::optional(graph) : std::nullopt;
  } catch (const std::exception&) {  // a layer need not take any steps but those that it trains on
    return std::nullopt;
  }

 private:
  SavedGraph traced(const Sizes& sizes, std::vector<Spec>* output_specs = nullptr) const {
    Graph graph(options_);
    const std::vector<Value> outputs = trace_(graph, sizes);
    if (output_specs != nullptr) *output_specs = specs_of(outputs);
    std::vector<int> numbers(graph.value_count(), kNoValue);
    const auto numbers_of = [&](const std::vector<Value>& values) {
      std::vector<int> found(values.size());
      std::ranges::transform(values, found.begin(),
                             [&](Value value) { return value ? numbers[graph.current(value).id()] : kNoValue; });
      return found;
    };
    SavedGraph saved{options_};
    for (int count = 0; const Operation& op : graph.operations()) {
      if (op.backward && options_.training) refuse("{} has a gradient that is code", place_of(op.layer));
      saved.operations.push_back({op.kind, numbers_of(op.operands), op.attributes, op.layer});
      for (const Value result : op.results) numbers[result.id()] = count++;
    }
    saved.outputs = numbers_of(outputs);
    return saved;
  }

  // Whatever does not line up between the traces is left as the first has it.
  SavedGraph fitted(const FittedSteps& at) const {
    const auto pair_at = [&](const Shape& steps) {
      return TracePair{traced({kFittedBatch, steps}), traced({kFittedBatch + 1, steps})};
    };
    Shape steps = trained_;
    for (const auto& [axis, count] : at) steps[axis] = count;
    const TracePair base = pair_at(steps);
    std::map<size_t, TracePair> longer;
    for (const auto& [axis, count] : at) longer.emplace(axis, pair_at(with_entry(steps, axis, count + 1)));
    SavedGraph graph = base.narrow;
    for (size_t i = 0; i < graph.operations.size(); ++i) {
      SavedOperation& op = graph.operations[i];
      const std::string_view name = op.kind->name;
      if (name == "parameter" || name == "statistic") continue;  // the weights have one shape
      for (const auto& attribute : op.attributes) {
        const FreeShape sizes = fitted_sizes(i, attribute.first, steps, base, longer);
        if (!std::ranges::all_of(sizes, &FreeSize::is_fixed)) op.free[attribute.first] = sizes;
      }
    }
    return graph;
  }

  // Empty if the shape rules refuse those sizes.
  std::optional<std::vector<Spec>> outputs_at(const SavedGraph& saved, const Sizes& sizes) const try {
    Graph graph(options_);
    return specs_of(replay(saved, graph, sizes));
  } catch (const InputError&) {
    return std::nullopt;
  }

  bool holds(const SavedGraph& graph, const Shape& steps) const try {
    const Sizes sizes{2, steps};
    std::vector<Spec> outputs;
    const SavedGraph truth = traced(sizes, &outputs);
    if (!first_difference(graph, truth, sizes)) return true;
    bool has_few = false;
    for (size_t axis = 0; axis < steps.size(); ++axis)
      has_few = has_few || (graph.axes[axis].is_free() && steps[axis] <= kFewSteps);
    return has_few && !first_difference(outline_of(graph), outline_of(truth), sizes) &&
           outputs_at(graph, sizes) == outputs;
  } catch (const std::exception&) {
    return false;
  }

  // Each axis was tried alone, but a size may follow the product of two.
  bool holds_at_corners(const SavedGraph& graph) const {
    constexpr int64_t kMoreSteps = 9;
    Shape many = trained_;
    for (size_t axis = 0; axis < many.size(); ++axis)
      many[axis] = std::min(graph.axes[axis].most, many[axis] + kMoreSteps + static_cast<int64_t>(axis));
    return holds(graph, least_steps(graph.axes)) && holds(graph, many);
  }

  // The last number of steps on `axis` for which the graph holds, on the way from the trained ones to `limit`.
  int64_t farthest(const SavedGraph& graph, size_t axis, int64_t limit) const {
    const auto holds_at = [&](int64_t count) { return holds(graph, with_entry(trained_, axis, count)); };
    int64_t good = trained_[axis];
    for (int64_t stride = 1; good != limit; stride += stride / 2 + 1) {
      int64_t next = std::clamp(limit, good - stride, good + stride);
      if (holds_at(next)) {
        good = next;
        continue;
      }
      while (std::abs(next - good) > 1) {
        const int64_t middle = (good + next) / 2;
        (holds_at(middle) ? good : next) = middle;
      }
      break;
    }
    return good;
  }

  GraphOptions options_;
  Shape trained_;  // steps
  const Tracer& trace_;
};

}  // namespace

SavedGraph record_graph(const GraphOptions& options, const std::vector<StepAxis>& trained, const Tracer& trace) {
  const Recorder recorder(options, trained, trace);
  SavedGraph saved = recorder.with_fixed_steps(trained);
  Recorder::FittedSteps fitted;
  for (size_t axis = 0; axis < trained.size(); ++axis) {
    // Fewer steps are the safer guess, since a table of positions may end at the trained ones.
    const int64_t steps = trained[axis].least;
    const int64_t fewer = std::max<int64_t>(steps - 1, 2), more = std::max(steps, kFewSteps + 1);
    for (const int64_t first : {fewer > kFewSteps ? fewer : more, fewer > kFewSteps ? more : fewer}) {
      fitted[axis] = first;
      if (auto graph = recorder.with_free_steps(saved.axes, axis, fitted)) {
        saved = std::move(*graph);
        break;
      }
      fitted.erase(axis);
    }
  }
  return saved;
}

int64_t steps_in(const Shape& batch) { return batch.size() == 3 ? batch[1] : 0; }

Spec resized(Spec batch, int64_t examples, int64_t steps) {
  batch.shape[0] = examples;
  if (steps_in(batch.shape) > 0) batch.shape[1] = steps;
  return batch;
}

void decompose_unknown(Graph& graph, const std::function<bool(const Operation&)>& is_known) {
  const auto must_go = [&](const Operation& op) { return op.kind->decompose != nullptr && !is_known(op); };
  while (std::ranges::any_of(graph.operations(), must_go))
    graph.rewrite(0, [&](const Operation& op) { return must_go(op) ? op.kind->decompose(op) : Value{}; });
}

std::string place_of(const std::string& layer) { return layer.empty() ? "the graph" : "layer " + layer; }

}  // namespace lockstep
