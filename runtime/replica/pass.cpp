#include "runtime/replica/pass.hpp"

#include "kernels/batch/batch.cuh"
#include "kernels/core/error.hpp"
#include "kernels/core/portable.hpp"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/reshape.hpp"
#include "runtime/compiler/graph/maps.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Value in_pytorch_layout(Value image) {
  const Shape& shape = image.shape();
  return channels_first(image, {shape[0], shape[3], shape[1], shape[2]});
}

// 1 where x is not `value`, else 0.
Value differs(Value x, float value) {
  const Value number = cast(x, DType::f32);
  const Value other = full(x.graph(), number.spec(), value);
  return less(number, other) + less(other, number);
}

}  // namespace

std::map<ColumnPtr, Checksum> DataRules::check(const World& world) const {
  std::map<ColumnPtr, Checksum> parts;
  for (const auto& [column, rule] : columns)
    parts[column] = check_values(*column, rule, lengths.get(), world.rank(), world.size());
  return parts;
}

Spec input_batch(const Layer& model, const DataSet& set, int slots, DType type) {
  const Shape example = set.input->example_shape();
  const bool tokens = model.takes_tokens();
  const bool is_sequence = example.size() == (tokens ? 1 : 2);
  if (example.size() > 3 || (tokens && !is_sequence)) {
    refuse("{} has shape {}, but the model takes {}", set.input->name(), to_text(set.input->format().shape),
           tokens ? "tokens [N, T]" : "[N, F], sequences [N, T, F] or images [N, C, H, W]");
  }
  if (set.length && !is_sequence) {
    refuse("{} gives lengths, but {} of shape {} holds no sequences [N, T, F]", set.length->name(), set.input->name(),
           to_text(set.input->format().shape));
  }
  Spec batch{tokens ? DType::i32 : type, example};
  if (example.size() == 3) batch.shape = {example[1], example[2], example[0]};
  if (example.empty() || tokens) batch.shape.push_back(1);
  batch.shape.insert(batch.shape.begin(), slots);
  return batch;
}

Pass::Pass(Replica& replica, Loader& loader, bool training, int width)
    : replica_(replica),
      job_(replica.job),
      loader_(loader),
      width_(width),
      kernels_(replica.target(training)),
      slots_(loader.deal(kernels_)),
      lower_(kernels_, {replica.parameters, slots_.cursor, &loader.carried(), replica.peers()}),
      trace_{lower_.graph()},
      rules_{{}, loader.set().length} {
  check_structure(loader.set());
  output_ = job_.model.forward(Scope(trace_), gather_input());
  const Value values = output_.values;
  if (values.shape()[0] != loader.sharding().slots)
    refuse("the model's output, of shape {}, must start with the batch", to_text(values.shape()));
  if (output_.lengths && loader.set().has_moved_steps) {
    refuse(
        "the mask of {} has gaps between valid steps, which outputs for each step would not line up with; put the "
        "valid steps first",
        loader.set().input->name());
  }
  has_pixel_rows_ = values.shape().size() == 4 && job_.schema.format > 1;
  if (values.shape().size() == 4 && !has_pixel_rows_) output_.values = in_pytorch_layout(values);
  lower_(output_.values);
}

Flow Pass::gather_input() {
  const DataSet& set = loader_.set();
  Spec batch = input_batch(job_.model, set, loader_.sharding().slots, kernels_.compute_type());
  const bool is_sequence = batch.shape.size() == 3;
  const Buffer lengths = is_sequence ? gather_lengths(static_cast<int>(batch.shape[1])) : Buffer{};
  if (is_sequence && width_ > 0) cut_steps_ = static_cast<int>(std::exchange(batch.shape[1], width_)) - width_;
  ValueRule rule = job_.model.takes_tokens()
                       ? ValueRule::index_below(job_.model.vocabulary, "a token of the embedding's vocabulary")
                       : ValueRule{};
  rule.per_step = is_sequence;
  rules_.columns.emplace_back(set.input, rule);
  return {lower_.input(loader_.gather(slots_, set.input, batch, {lengths, batch.shape.size() == 4})),
          lower_.input(lengths)};
}

Buffer Pass::gather_lengths(int steps) {
  const ColumnPtr& column = loader_.set().length;
  if (!column) return lower_(cast(lower_.input(slots_.filled) * static_cast<float>(steps), DType::i32));
  rules_.columns.emplace_back(column, ValueRule::index_below(steps + 1, "the number of steps in the input"));
  return loader_.gather(slots_, column, slots_.filled.spec());
}

Buffer Pass::gather_target() {
  const ColumnPtr& column = loader_.set().target;
  const Loss& loss = job_.loss;
  if (!column) refuse("the set with input {} has no target", loader_.set().input->name());
  const Spec output = output_.values.spec();
  if (const Names& classes = job_.schema.classes; std::ssize(classes) > std::max(2, output.cols())) {
    refuse("the labels make {} classes, {}, but the model has {} output(s); mend the labels, or give it one for each",
           classes.size(), listed(classes), output.cols());
  }
  Shape per_element(output.shape.begin() + 1, output.shape.end());
  if (output_.lengths) per_element[0] += cut_steps_;
  const Shape per_row(per_element.begin(), per_element.end() - 1);
  if (has_pixel_rows_) per_element = example_shape(output_.values);
  const Shape given = without_ones(column->example_shape());

  Spec batch = output.with_type(DType::f32);
  ValueRule rule{.least = loss.least_target, .greatest = loss.greatest_target};
  if (given == without_ones(per_element)) {
    if (rule.greatest < ValueRule{}.greatest)
      rule.expected = fmt::format("from {} to {} for {}", rule.least, rule.greatest, loss.name);
  } else if (loss.takes_classes && given == without_ones(per_row)) {
    batch = output.with_cols(1).with_type(DType::i32);
    rule = ValueRule::index_below(std::min(output.cols(), kLargestWholeNumber),
                                  fmt::format("since the model has {} outputs", output.cols()));
  } else {
    refuse("{} has targets of shape {} per example, but the model's output has shape {}; {} needs {}", column->name(),
           to_text(column->example_shape()), to_text(per_element), loss.name,
           !loss.takes_classes ? "the two to match"
           : has_pixel_rows_   ? "a class per pixel, or soft labels of the output's shape"
                               : "a class per row of outputs, or soft labels of the output's shape");
  }
  if (loss.probabilities && batch.cols() == 1 && loader_.may_have_target(loss.ignore))
    ignored_class_ = rule.exempt = static_cast<float>(loss.ignore);
  rule.per_step = output_.lengths && !column->example_shape().empty() && column->example_shape()[0] == per_element[0];
  rules_.columns.emplace_back(column, rule);
  return loader_.gather(slots_, column, batch, {lower_(output_.lengths), has_pixel_rows_});
}

// [..., 1], shaped as the output's rows: 1 where they hold data, else 0.
Value Pass::filled_rows() {
  const Spec rows = output_.values.spec().with_cols(1).with_type(DType::f32);
  if (output_.lengths) return step_mask(output_.lengths, rows.shape);
  return lower_.input(emit::stretched(slots_.filled, rows, rows.rows() / slots_.filled.rows()));
}

Buffer Pass::score(Buffer totals, Buffer requests, Buffer scaled_totals) {
  Value target = lower_.input(kernels_.on(side_lane(0), [&] { return gather_target(); }));
  const auto [counted, weight] = kernels_.on(side_lane(1), [&] {
    Value valid = filled_rows();
    if (ignored_class_) {
      valid = valid * differs(target, *ignored_class_);
      target = cast(weigh(valid, target), target.type());  // so that it names a logit
    }
    const Buffer mask = lower_(valid);
    if (!loader_.weights()) return std::pair(mask, mask);
    rules_.columns.emplace_back(loader_.set().weight, ValueRule{});
    const Buffer given = loader_.gather(slots_, loader_.weights(), slots_.filled.spec().with_type(DType::f32));
    return std::pair(mask, lower_(weigh(valid, spread(lower_.input(given), valid.shape()))));
  });

  const Score scored = job_.loss.score(output_.values, target, lower_.input(weight));
  if (scored.terms.rows() != weight.rows())
    refuse("loss {} must give terms for each row of the output", job_.loss.name);
  const Buffer weighted_terms = lower_(scored.terms);
  const auto add_up = [&, counts = std::vector{counted, weight}](Value terms, Buffer into) {
    std::vector inputs{emit::sum_columns(lower_(terms)), counts[0], counts[1]};
    if (scored.hits) inputs.push_back(emit::cast(lower_(scored.hits), DType::f32));
    if (requests) inputs.insert(inputs.end(), {slots_.cursor, requests});
    kernels_.add(portable(SumTotals{terms.rows(), terms.cols(), scored.hits ? 1 : 0, requests ? 0 : 1}), inputs,
                 {into});
  };
  kernels_.on(side_lane(2), [&] {
    const bool is_scaled = static_cast<bool>(job_.schema.target_scaling);
    add_up(is_scaled ? scored.terms * lower_.input(replica_.units.of_targets(kernels_).variance) : scored.terms,
           totals);
    if (scaled_totals) add_up(scored.terms, scaled_totals);
  });
  has_hits_ = static_cast<bool>(scored.hits);
  return weighted_terms;
}

Buffer Pass::float_output() { return lower_(cast(output_.values, DType::f32)); }

Buffer Pass::predictions(bool probabilities) {
  Value values = cast(output_.values, DType::f32);
  if (probabilities) values = job_.loss.probabilities(values);
  if (job_.schema.target_scaling) {
    const TargetUnit unit = replica_.units.of_targets(kernels_);
    values = values * lower_.input(unit.deviation) + lower_.input(unit.mean);
  }
  if (output_.lengths) values = weigh(step_mask(output_.lengths, values.shape()), values);
  return lower_(has_pixel_rows_ && job_.schema.layout != ImageLayout::channels_last ? in_pytorch_layout(values)
                                                                                    : values);
}

void Pass::advance_cursor() { kernels_.add(portable(Advance{}), {}, {slots_.cursor}); }

}  // namespace lockstep
