#include "runtime/inference/generator.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/core/error.hpp"
#include "layers/ops/elementwise.hpp"
#include "runtime/compiler/graph/maps.hpp"
#include "runtime/compiler/lowering/lowering.hpp"
#include "runtime/compiler/program/program.hpp"
#include "runtime/replica/replica.hpp"

namespace lockstep {
namespace {

// The model on a single sequence, which the host writes into memory that the device can read.
class NextTokenModel {
 public:
  NextTokenModel(const Rank& rank, const Job& job, int width)
      : replica_(rank, job), width_(width), tokens_(make_region(width * sizeof(int), MemoryKind::host)) {
    rank.world.together([&] { plan(); });
    replica_.start_inference({program_.get()});
  }

  // The logits for the token after `text`. A stateful model must be shown each longer text in turn.
  std::span<const float> after(std::span<const int> text) {
    Device& device = replica_.device();
    const auto window = text.last(std::min<size_t>(text.size(), width_));
    const Cursor cursor{Sharding::of(kMostExamples, 1, 0, 1, 0, false, 0), static_cast<int>(text.size()) - 1};
    write_as(cursor_->data(device), cursor);
    write_as(length_->data(device), static_cast<int>(window.size()));
    std::memcpy(tokens_->data(device), window.data(), window.size_bytes());
    program_->launch();
    device.finish();
    return {reinterpret_cast<const float*>(logits_->data(device)),
            static_cast<size_t>(replica_.job.vocabulary->size())};
  }

 private:
  void plan() {
    KernelGraph graph(replica_.target(false));
    Lowering lower(graph, {replica_.parameters, graph.opaque(cursor_), &carried_});
    ModelTrace trace{lower.graph()};
    const Value length = lower.input(graph.persistent({DType::i32, {1, 1}}, length_));
    const Value tokens = lower.input(graph.persistent({DType::i32, {1, width_, 1}}, tokens_));
    const Job& job = replica_.job;
    const Flows inputs{{names_of_parts(job.schema.inputs)[0], {tokens, length}}};
    const Flow output = job.model.run(Scope(trace), inputs, job.head_names()).begin()->second;
    for (const Operation& op : lower.graph().operations()) {
      if (job.model.is_stateful && (op.is("attention") || op.is("add_positions")))
        refuse("a stateful model generates from one token at a time, but layer {} needs a window", op.layer);
    }
    const Shape& shape = output.values.shape();
    if (!output.lengths || shape.back() < job.vocabulary->size())
      refuse("the model does not give a logit for each token at each step");
    const Buffer last =
        lower(sum_per_example(weigh(step_mask(length, shape) - step_mask(length + -1, shape), output.values)));
    logits_ = make_region(last.spec().bytes(), MemoryKind::host);
    emit::assign(graph.persistent(last.spec(), logits_), last);
    program_ = std::make_unique<Program>(graph, replica_.device(), replica_.arena);
  }

  Replica replica_;
  int width_;
  CarriedStates carried_;
  std::shared_ptr<Region> tokens_, logits_;
  std::shared_ptr<Region> cursor_ = make_region(sizeof(Cursor), MemoryKind::host),
                          length_ = make_region(sizeof(int), MemoryKind::host);
  std::unique_ptr<Program> program_;
};

int sample(std::span<const float> logits, const Sampling& sampling, unsigned position) {
  const auto likeliest = std::ranges::max_element(logits);
  if (sampling.temperature == 0) return static_cast<int>(likeliest - logits.begin());
  std::vector<double> cumulative(logits.size());
  std::transform_inclusive_scan(logits.begin(), logits.end(), cumulative.begin(), std::plus{},
                                [&](double logit) { return std::exp((logit - *likeliest) / sampling.temperature); });
  const double drawn =
      cumulative.back() * unit_interval(random_bits(sampling.seed, RandomUse::sampling, position).word[0]);
  return static_cast<int>(std::lower_bound(cumulative.begin(), cumulative.end() - 1, drawn) - cumulative.begin());
}

}  // namespace

std::string generate(const Rank& rank, const Job& job, int context, const Sampling& sampling) {
  std::vector<int> text;
  rank.world.together([&] {
    if (!job.vocabulary && job.model.takes_tokens()) {
      refuse(
          "the model was trained on numbered tokens, so the text that they stand for is unknown; train it on a `text`, "
          "or export it and sample with your tokenizer");
    }
    if (!job.vocabulary) refuse("only a model that was trained on a text corpus can generate text");
    if (job.schema.inputs.size() > 1 || job.heads.size() > 1)
      refuse("only a model with one input and one head can generate text");
    if (sampling.tokens < 0 || !(sampling.temperature >= 0))
      refuse("the number of tokens and the temperature must be at least 0");
    text = job.vocabulary->encode(sampling.prompt, "the prompt");
  });
  const size_t hidden = text.empty() ? 1 : 0;
  if (text.empty()) text = job.vocabulary->encode("\n", "a line's end");

  NextTokenModel model(rank, job, job.model.is_stateful ? 1 : context);
  for (size_t seen = 1; job.model.is_stateful && seen < text.size(); ++seen) model.after(std::span(text).first(seen));
  for (int i = 0; i < sampling.tokens; ++i) text.push_back(sample(model.after(text), sampling, i));
  return job.vocabulary->decode(std::span(text).subspan(hidden));
}

}  // namespace lockstep
