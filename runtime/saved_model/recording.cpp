#include "runtime/saved_model/recording.hpp"

#include <algorithm>
#include <bit>
#include <optional>
#include <set>

#include "kernels/core/error.hpp"
#include "layers/ops/state.hpp"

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
std::optional<std::string> first_difference(const SavedGraph& fitted, const SavedGraph& traced, Sizes sizes) {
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

class Recorder {
 public:
  Recorder(const GraphOptions& options, const Tracer& trace) : options_(options), trace_(trace) {}

  SavedGraph with_fixed_steps(int64_t steps) const {
    SavedGraph graph = fitted(steps, steps);
    graph.least_steps = graph.most_steps = steps;
    constexpr int64_t kLargeBatch = 258;  // which the shape rules may refuse for its size alone
    for (const int64_t batch : {int64_t{2}, kFittedBatch + 1, int64_t{7}, kLargeBatch}) {
      if (batch == kLargeBatch && !outputs_at(graph, {batch, steps})) continue;
      if (const auto layer = first_difference(graph, traced({batch, steps}), {batch, steps})) {
        refuse("{} changes with the size of the batch; treat each example alike, whatever their number",
               place_of(*layer));
      }
    }
    return graph;
  }

  // Fitted at `first` steps and one more. Empty unless that gives a graph for `steps` and for others.
  std::optional<SavedGraph> with_free_steps(int64_t steps, int64_t first) const try {
    SavedGraph graph = fitted(first, first + 1);
    graph.most_steps = SavedGraph::kUnbounded;
    if (!holds(graph, steps)) return std::nullopt;
    const int64_t limit = std::max(kMostStepsTried, 2 * steps);
    const int64_t least = farthest(graph, steps, 1), most = farthest(graph, steps, limit);
    graph.least_steps = least;
    if (most < limit) graph.most_steps = most;
    return graph.has_free_steps() ? std::optional(graph) : std::nullopt;
  } catch (const std::exception&) {  // a layer need not take any steps but those that it trains on
    return std::nullopt;
  }

 private:
  SavedGraph traced(Sizes sizes, std::vector<Spec>* output_specs = nullptr) const {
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

  // `more` is `steps`, or one more. Whatever does not line up between the traces is left as the first has it.
  SavedGraph fitted(int64_t steps, int64_t more) const {
    SavedGraph graph = traced({kFittedBatch, steps});
    const SavedGraph wider = traced({kFittedBatch + 1, steps});
    const SavedGraph longer = more > steps ? traced({kFittedBatch, more}) : graph;
    const SavedGraph both = more > steps ? traced({kFittedBatch + 1, more}) : wider;
    const size_t count =
        std::min({graph.operations.size(), wider.operations.size(), longer.operations.size(), both.operations.size()});
    for (size_t i = 0; i < count; ++i) {
      SavedOperation& op = graph.operations[i];
      const std::string_view name = op.kind->name;
      if (name == "parameter" || name == "statistic") continue;  // the weights have one shape
      for (const auto& attribute : op.attributes) {
        const auto sizes_in = [&](const SavedGraph& trace) { return trace.operations[i].sizes_of(attribute.first); };
        FreeShape sizes = sizes_in(graph);
        const FreeShape a = sizes_in(wider), b = sizes_in(longer), c = sizes_in(both);
        if (a.size() != sizes.size() || b.size() != sizes.size() || c.size() != sizes.size()) continue;
        for (size_t k = 0; k < sizes.size(); ++k) {
          const int64_t first = sizes[k].constant, per_row = c[k].constant - b[k].constant - a[k].constant + first;
          sizes[k] = {0, a[k].constant - first - per_row * steps, b[k].constant - first - per_row * kFittedBatch,
                      per_row};
          sizes[k].constant = first - sizes[k].at({kFittedBatch, steps});
        }
        if (!std::ranges::all_of(sizes, &FreeSize::is_fixed)) op.free[attribute.first] = sizes;
      }
    }
    return graph;
  }

  // Empty if the shape rules refuse those sizes.
  std::optional<std::vector<Spec>> outputs_at(const SavedGraph& saved, Sizes sizes) const try {
    Graph graph(options_);
    return specs_of(replay(saved, graph, sizes));
  } catch (const InputError&) {
    return std::nullopt;
  }

  bool holds(const SavedGraph& graph, int64_t steps) const try {
    const Sizes sizes{2, steps};
    std::vector<Spec> outputs;
    const SavedGraph truth = traced(sizes, &outputs);
    if (!first_difference(graph, truth, sizes)) return true;
    return steps <= kFewSteps && !first_difference(outline_of(graph), outline_of(truth), sizes) &&
           outputs_at(graph, sizes) == outputs;
  } catch (const std::exception&) {
    return false;
  }

  // The last number of steps for which the graph holds, on the way from `good` to `limit`.
  int64_t farthest(const SavedGraph& graph, int64_t good, int64_t limit) const {
    for (int64_t stride = 1; good != limit; stride += stride / 2 + 1) {
      int64_t next = std::clamp(limit, good - stride, good + stride);
      if (holds(graph, next)) {
        good = next;
        continue;
      }
      while (std::abs(next - good) > 1) {
        const int64_t middle = (good + next) / 2;
        (holds(graph, middle) ? good : next) = middle;
      }
      break;
    }
    return good;
  }

  GraphOptions options_;
  const Tracer& trace_;
};

}  // namespace

SavedGraph record_graph(const GraphOptions& options, int64_t steps, const Tracer& trace) {
  const Recorder recorder(options, trace);
  SavedGraph fixed = recorder.with_fixed_steps(steps);
  if (steps == 0) return fixed;
  // Fewer steps are the safer guess, since a table of positions may end at `steps`.
  const int64_t fewer = std::max<int64_t>(steps - 1, 2), more = std::max(steps, kFewSteps + 1);
  for (const int64_t first : {fewer > kFewSteps ? fewer : more, fewer > kFewSteps ? more : fewer}) {
    if (auto graph = recorder.with_free_steps(steps, first)) return *graph;
  }
  return fixed;
}

int64_t steps_in(const Shape& batch) { return batch.size() == 3 ? batch[1] : 0; }

Spec resized(Spec batch, Sizes sizes) {
  batch.shape[0] = sizes.batch;
  if (steps_in(batch.shape) > 0) batch.shape[1] = sizes.steps;
  return batch;
}

Flow model_inputs(Graph& graph, const Spec& batch, Sizes sizes) {
  const Value values = graph_input(graph, "input", resized(batch, sizes));
  return {values, sizes.steps > 0 ? graph_input(graph, "lengths", {DType::i32, {sizes.batch, 1}}) : Value{}};
}

void decompose_unknown(Graph& graph, const std::function<bool(const Operation&)>& is_known) {
  const auto must_go = [&](const Operation& op) { return op.kind->decompose != nullptr && !is_known(op); };
  while (std::ranges::any_of(graph.operations(), must_go))
    graph.rewrite(0, [&](const Operation& op) { return must_go(op) ? op.kind->decompose(op) : Value{}; });
}

std::string place_of(const std::string& layer) { return layer.empty() ? "the graph" : "layer " + layer; }

}  // namespace lockstep
