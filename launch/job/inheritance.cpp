// What a job takes over from the run whose weights it starts with.
#include <algorithm>

#include "kernels/core/error.hpp"
#include "launch/job/run_record.hpp"
#include "runtime/replica/example_trace.hpp"
#include "runtime/replica/fine_tuning.hpp"

namespace lockstep {
namespace {

void check_has_same_inputs(const RunRecord& run, const Names& inputs) {
  const Names known = names_of_parts(run.schema.inputs);
  if (std::ranges::is_permutation(inputs, known)) return;
  refuse("the weights of {} take {}; name the job's inputs in the same way", run.folder.string(),
         known[0].empty() ? "one `input` without a name" : "the inputs " + listed(known));
}

// The same schema as a job with a new first layer sees it.
Schema without_inputs(const Schema& schema) {
  return {.format = schema.format,
          .examples = schema.examples,
          .classes = schema.classes,
          .target_scaling = schema.target_scaling,
          .split_seed = schema.split_seed,
          .has_pixel_targets = schema.has_pixel_targets,
          .heads = schema.heads};
}

// The name of the head's loss in the run, or "" if the run did not have that head.
std::string loss_in(const RunRecord& run, const Job& job, const std::string& head) {
  if (run.losses.contains(head)) return run.losses.at(head);
  return run.losses.size() == 1 && job.all_heads().size() == 1 ? run.losses.begin()->second : "";
}

// Whether outputs that were trained with the loss named `before` mean the same to `now`.
bool has_same_unit(const std::string& before, const Loss& now) {
  return before == now.name || ((before == "mse" || before == "huber") && now.is_squared_error);
}

// `next` starts with what the job says itself. `known` is null for a new head.
void bequeath_head(const RunRecord& run, const Schema* known, bool has_same_loss, Schema& next) {
  const Names stated = next.classes;
  if (known != nullptr && stated != known->classes && std::ranges::is_permutation(stated, known->classes)) {
    refuse("data.classes has another order than the outputs of {}, which are {}; remove that key", run.folder.string(),
           listed(known->classes));
  }
  if (known != nullptr && stated.empty()) next.classes = known->classes;
  next.target_scaling = has_same_loss ? known->target_scaling : Standardization{};
  next.has_pixel_targets = has_same_loss && known->has_pixel_targets;
}

}  // namespace

Schema RunRecord::bequeath(DataKeys& data, const Job& job, bool resumes) const {
  check_has_same_inputs(*this, data.input_names());
  const FreshEnds fresh = resumes ? FreshEnds{} : fresh_ends(job, stand_in_set(schema, example_shape));
  const auto is_new = [&](const std::string& input) {
    return fresh.inputs.contains(input) && !job.model.takes_tokens(input);
  };
  data.has_new_inputs = schema.inputs.empty() && is_new("");
  Schema next = data.has_new_inputs ? without_inputs(schema) : schema;
  next.format = job.schema.format;
  next.is_inherited = true;
  for (const std::string& name : data.input_names()) {
    Schema& input = next.of_input(name);
    if (!name.empty() && is_new(name)) {
      input = job.schema.of_input(name);
      continue;
    }
    if (data.standardize == false && input.scaling) {
      refuse("data.standardize is false, but the weights of {} take standardised inputs; remove that key",
             folder.string());
    }
    input.is_inherited = true;
    input.layout = ImageLayout::unknown;  // the new data may have another
  }
  if (data.scaling) next.scaling = data.scaling;
  if (data.options.images.trained.empty() && !data.has_new_inputs) data.options.images.trained = example_shape;

  next.heads = job.schema.heads;
  next.classes = job.schema.classes;
  next.layout = ImageLayout::unknown;
  data.preparation.scales_targets = false;
  for (const Head& head : job.all_heads()) {
    const std::string loss = fresh.heads.contains(head.name) ? "" : loss_in(*this, job, head.name);
    const Schema* known = loss.empty() ? nullptr : &schema.of_head(schema.heads.size() == 1 ? "" : head.name);
    Schema& part = next.of_head(head.name);
    bequeath_head(*this, known, has_same_unit(loss, head.loss), part);
    if (known == nullptr) {
      data.has_new_targets = &part == &next;
    } else {
      part.is_inherited = true;
      if (&part != &next) part.examples = known->examples;  // so that its classes stay as they are
    }
    if (!has_same_unit(loss, head.loss)) data.preparation.new_heads.push_back(head.name);
    data.preparation.scales_byte_targets = schema.format == 1 && loss == head.loss.name;
  }
  return next;
}

}  // namespace lockstep
