#include "runtime/replica/head_pass.hpp"

#include <limits>

#include "kernels/core/error.hpp"
#include "kernels/core/portable.hpp"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/reshape.hpp"
#include "runtime/compiler/graph/maps.hpp"
#include "runtime/data/loading/augmenter.hpp"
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

// For messages.
std::string owner_of(const Head& head) { return head.name.empty() ? "the model" : "the head " + shown(head.name); }

}  // namespace

HeadPass::HeadPass(BatchGraph& batch, Head head, Flow output, const Flows& inputs)
    : batch_(batch), lower_(batch.lower), head_(std::move(head)), output_(output) {
  const DataSet& whole = batch.loader.set();
  const Value values = output.values;
  if (values.shape()[0] != batch.loader.sharding().slots)
    refuse("{}'s output, of shape {}, must start with the batch", owner_of(head_), to_text(values.shape()));
  const std::optional<std::string> behind = input_behind(output, inputs);
  input_ = behind.value_or(whole.input_names()[0]);
  set_ = whole.part(input_, head_.name);
  if (behind) {
    const Flow& input = inputs.at(input_);
    has_lengths_of_input_ = input.lengths == output.lengths;
    cut_steps_ = set_.input->format().shape[1] - input.values.shape()[1];
    if (set_.has_moved_steps) {
      refuse(
          "the mask of {} has gaps between valid steps, which outputs for each step would not line up with; put the "
          "valid steps first",
          set_.name());
    }
  }
  // The input's lengths tell which targets are padding only if the output has its steps.
  if (!behind || rows_each() != set_.input->format().shape[1]) set_.length = nullptr;
  has_pixel_rows_ = values.rank() == 4 && schema().format > 1;
  if (values.rank() == 4 && !has_pixel_rows_) output_.values = in_pytorch_layout(values);
}

Shape HeadPass::example_rows() const {
  const Shape& shape = output_.values.shape();
  Shape rows(shape.begin() + 1, shape.end() - 1);
  if (!rows.empty()) rows[0] += cut_steps_;
  return rows;
}

int64_t HeadPass::rows_each() const { return element_count(example_rows()); }

void HeadPass::add_rule(const ColumnPtr& column, ValueRule rule) {
  const Shape given = column->example_shape(), rows = example_rows();
  rule.per_step = output_.lengths && !given.empty() && !rows.empty() && given[0] == rows[0];
  batch_.rules.add(column, rule, rule.per_step ? set_.length : nullptr);
}

Buffer HeadPass::gather_target(const BatchSlots& slots) {
  const ColumnPtr& column = set_.target;
  const Loss& loss = head_.loss;
  const std::string owner = owner_of(head_);
  if (!column) refuse("the set with input {} has no target{}", set_.name(), head_.name.empty() ? "" : " for " + owner);
  const Spec output = output_.values.spec();
  if (const Names& classes = schema().classes; std::ssize(classes) > std::max(2, output.cols())) {
    refuse("the labels make {} classes, {}, but {} has {} output(s); mend the labels, or give it one for each",
           classes.size(), listed(classes), owner, output.cols());
  }
  const Shape per_row = example_rows();
  Shape per_element = per_row;
  per_element.insert(has_pixel_rows_ ? per_element.begin() : per_element.end(), output.cols());
  const Shape given = without_ones(column->example_shape());

  Spec batch = output.with_type(DType::f32);
  ValueRule rule{.least = loss.least_target, .greatest = loss.greatest_target};
  if (given == without_ones(per_element)) {
    if (rule.greatest < ValueRule{}.greatest)
      rule.expected = fmt::format("from {} to {} for {}", rule.least, rule.greatest, loss.name);
  } else if (loss.takes_classes && given == without_ones(per_row)) {
    batch = output.with_cols(1).with_type(DType::i32);
    rule = ValueRule::index_below(std::min(output.cols(), kLargestWholeNumber),
                                  fmt::format("since {} has {} outputs", owner, output.cols()));
  } else {
    refuse("{} has targets of shape {} per example, but {}'s output has shape {}; {} needs {}", column->name(),
           to_text(column->example_shape()), owner, to_text(per_element), loss.name,
           !loss.takes_classes ? "the two to match"
           : has_pixel_rows_   ? "a class per pixel, or soft labels of the output's shape"
                               : "a class per row of outputs, or soft labels of the output's shape");
  }
  if (loss.probabilities && batch.cols() == 1 && batch_.loader.may_have(column, loss.ignore))
    ignored_class_ = rule.exempt = static_cast<float>(loss.ignore);
  if (!slots.are_partners) add_rule(column, rule);
  if (!output_.lengths) batch_.loader.augmenter().check_can_follow(*column, per_row, has_image_output());
  // A weight of 0 may mark a pixel whose target means nothing.
  const bool blends = batch.type != DType::i32 && !(set_.weight && set_.weight->example_elements() > 1);
  const Follows follows = !has_image_output() ? Follows::no : blends ? Follows::blending : Follows::nearest;
  return batch_.loader.gather(slots, column, batch,
                              {lower_(output_.lengths), has_pixel_rows_, false, follows, ignored_class_});
}

Value HeadPass::gather_weight(const BatchSlots& slots, const Spec& rows) {
  Loader& loader = batch_.loader;
  const ColumnPtr& column = loader.in_unit(set_.weight, batch_.replica.units.of_weights(head_, input_));
  if (column->example_elements() == 1) {
    if (!slots.are_partners) batch_.rules.add(set_.weight, {});
    const Spec each = batch_.slots.filled.spec().with_type(DType::f32);
    return spread(lower_.input(loader.gather(slots, column, each)), rows.shape);
  }
  if (without_ones(column->example_shape()) != without_ones(example_rows())) {
    refuse("{} has shape {}, but a weight is one number per example{}", column->name(), to_text(column->format().shape),
           rows_each() > 1      ? fmt::format(", or {} of them", to_text(example_rows()))
           : head_.name.empty() ? ""
                                : fmt::format(" for {}; give each head its own under `weights`", owner_of(head_)));
  }
  if (!slots.are_partners) add_rule(set_.weight, {});
  const GatherOptions options{.lengths = lower_(output_.lengths),
                              .follows = has_image_output() ? Follows::nearest : Follows::no};
  return lower_.input(loader.gather(slots, column, rows, options));
}

// [..., 1], shaped as the output's rows: 1 where they hold data, else 0.
Value HeadPass::filled_rows() {
  const Spec rows = output_.values.spec().with_cols(1).with_type(DType::f32);
  if (has_lengths_of_input_) return step_mask(output_.lengths, rows.shape);
  const Buffer slots = batch_.slots.filled;
  const Value filled = lower_.input(emit::stretched(slots, rows, rows.rows() / slots.rows()));
  return output_.lengths ? filled * step_mask(output_.lengths, rows.shape) : filled;
}

HeadPass::Labels HeadPass::labels_of(const BatchSlots& slots) {
  KernelGraph& kernels = batch_.kernels;
  Value target = lower_.input(kernels.on(side_lane(0), [&] { return gather_target(slots); }));
  return kernels.on(side_lane(1), [&] {
    Value valid = filled_rows();
    if (ignored_class_) {
      valid = valid * differs(target, *ignored_class_);
      target = cast(weigh(valid, target), target.type());  // so that it names a logit
    }
    const Spec rows = valid.spec().with_type(DType::f32);
    if (const Buffer shares = batch_.loader.augmenter().shares(slots, rows, has_image_output()))
      valid = valid * lower_.input(shares);
    const Buffer mask = lower_(valid);
    return Labels{target, mask, set_.weight ? lower_(weigh(valid, gather_weight(slots, rows))) : mask};
  });
}

// Classes and probabilities are scored one after the other, which stays exact if their weights differ in sign.
// Other targets are averaged, each by its part of the weight.
HeadPass::Labels HeadPass::mixed(const Labels& own, const Labels& partner) {
  const Value first = lower_.input(own.weight), second = lower_.input(partner.weight);
  const Buffer counted = lower_(lower_.input(own.counted) + lower_.input(partner.counted));
  const Buffer weight = set_.weight ? lower_(first + second) : counted;
  if (head_.loss.probabilities || head_.loss.takes_classes)
    return {own.target, counted, weight, partner.target, first, second};
  const Value share = abs(first) / (abs(first) + abs(second) + std::numeric_limits<float>::min());
  return {lower_.input(lower_(share * own.target + (1 - share) * partner.target)), counted, weight};
}

const HeadPass::Labels& HeadPass::labels() {
  if (labels_) return *labels_;
  const Labels own = labels_of(batch_.slots);
  if (!batch_.slots.mix) return labels_.emplace(own);
  const Labels partner = labels_of(batch_.slots.partners());
  return labels_.emplace(batch_.kernels.on(side_lane(1), [&] { return mixed(own, partner); }));
}

void HeadPass::count(Buffer counts) {
  const Labels& given = labels();
  batch_.kernels.on(side_lane(1), [&] {
    batch_.kernels.add(portable(CountTerms{given.weight.rows()}), {given.counted, given.weight, batch_.slots.cursor},
                       {counts});
  });
}

// Only the loss knows, and its weights depend on the answer, so it is traced apart.
int HeadPass::terms_per_row() {
  Graph graph(lower_.graph().options());
  const auto like = [&](const Spec& spec) { return graph_input(graph, "", spec); };
  return head_.loss.score(like(output_.values.spec()), like(labels().target.spec()), like(labels().weight.spec()))
      .terms.cols();
}

// A loss with a threshold gets the targets' own unit. Its terms come out standardised, as those of any other.
Score HeadPass::loss_for(Value target, Value weight) {
  const Loss& loss = head_.loss;
  if (!schema().target_scaling || loss.delta == 0) return loss.score(output_.values, target, weight);
  const TargetUnit unit = batch_.replica.units.of_targets(head_.name, batch_.kernels);
  const Value deviation = lower_.input(unit.deviation);
  return {loss.score(cast(output_.values, DType::f32) * deviation, target * deviation, weight).terms /
          lower_.input(unit.variance)};
}

Buffer HeadPass::score(const Sums& sums) {
  KernelGraph& kernels = batch_.kernels;
  const Loss& loss = head_.loss;
  const Labels& given = labels();
  const auto score_of = [&](Value target, Value weight) {
    if (sums.counts) {
      const HeadFactor factor{sums.index, terms_per_row(), loss.normalize, loss.scale};
      weight = lower_.input(kernels.on(side_lane(1), [&] {
        return lower_(weight * lower_.input(kernels.compute(portable(factor), {sums.counts}, {DType::f32, {1, 1}})));
      }));
    } else if (sums.requests && loss.scale != 1) {
      weight = weight * loss.scale;
    }
    const Score result = loss_for(target, weight);
    if (result.terms.rows() != weight.rows()) refuse("loss {} must give terms for each row of the output", loss.name);
    lower_(result.terms);
    return result;
  };
  Score scored = score_of(given.target, given.partner_target ? given.own_weight : lower_.input(given.weight));
  if (given.partner_target) scored.terms = scored.terms + score_of(given.partner_target, given.partner_weight).terms;
  const Buffer weighted_terms = lower_(scored.terms);
  const auto add_up = [&](Value terms, Buffer into) {
    std::vector inputs{emit::sum_columns(lower_(terms)), given.counted, given.weight};
    if (scored.hits) inputs.push_back(emit::cast(lower_(scored.hits), DType::f32));
    if (sums.requests) inputs.insert(inputs.end(), {batch_.slots.cursor, sums.requests});
    // Terms that are divided already count as none, which leaves the step a divisor of 1.
    const SumTotals sum{terms.rows(), sums.counts ? 0 : terms.cols(), scored.hits ? 1 : 0, sums.requests ? 0 : 1};
    kernels.add(portable(sum), inputs, {into});
  };
  kernels.on(side_lane(2), [&] {
    const auto variance = [&] { return lower_.input(batch_.replica.units.of_targets(head_.name, kernels).variance); };
    add_up(schema().target_scaling ? scored.terms * variance() : scored.terms, sums.totals);
    if (sums.scaled_totals) add_up(scored.terms, sums.scaled_totals);
  });
  has_hits_ = static_cast<bool>(scored.hits);
  return weighted_terms;
}

Buffer HeadPass::example_losses() {
  const Value valid = lower_.input(labels().counted);
  Value terms = loss_for(labels().target, valid).terms;
  const auto terms_each = static_cast<float>(terms.cols());
  if (schema().target_scaling)
    terms = terms * lower_.input(batch_.replica.units.of_targets(head_.name, batch_.kernels).variance);
  const Value total = sum_per_example(sum_columns(terms));
  const Value count = sum_per_example(valid) * terms_each;
  return lower_(total / count);
}

Buffer HeadPass::float_output() { return lower_(cast(output_.values, DType::f32)); }
Buffer HeadPass::float_lengths() { return lower_(cast(output_.lengths, DType::f32)); }

Buffer HeadPass::predictions(bool probabilities) {
  Value values = cast(output_.values, DType::f32);
  if (probabilities) values = head_.loss.probabilities(values);
  if (schema().target_scaling) {
    const TargetUnit unit = batch_.replica.units.of_targets(head_.name, batch_.kernels);
    values = values * lower_.input(unit.deviation) + lower_.input(unit.mean);
  }
  if (output_.lengths) values = weigh(step_mask(output_.lengths, values.shape()), values);
  return lower_(has_pixel_rows_ && schema().layout != ImageLayout::channels_last ? in_pytorch_layout(values) : values);
}

}  // namespace lockstep
