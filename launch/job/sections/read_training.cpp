#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "launch/job/sections/readers.hpp"
#include "runtime/compiler/passes/passes.hpp"

namespace lockstep {
namespace {

void read_rule_options(Section& keys, Optimizer& rule) {
  const auto number = [&](const char* key, float& value, const Range& range) {
    value = keys.number(key, value, range);
  };
  const auto flag = [&](const char* key, int& value) { value = keys.flag(key, false) ? 1 : 0; };
  number("lr", rule.lr, kNotNegative);
  number("weight_decay", rule.weight_decay, kNotNegative);
  if (const auto decays = keys.find("decay_norms_and_biases")) rule.decay_norms_and_biases = decays->flag() ? 1 : 0;
  if (rule.kind != OptimizerKind::sgd) number("eps", rule.eps, kPositive);
  switch (rule.kind) {
    case OptimizerKind::sgd:
      number("momentum", rule.momentum, kFraction);
      number("dampening", rule.dampening, kFraction);
      flag("nesterov", rule.nesterov);
      if (rule.nesterov != 0 && (rule.momentum == 0 || rule.dampening != 0))
        keys.entry().refuse("nesterov needs a momentum and no dampening");
      break;
    case OptimizerKind::adam:
    case OptimizerKind::adamw: {
      const Entry betas = keys.or_default("betas", fmt::format("[{}, {}]", rule.beta1, rule.beta2));
      if (betas.list().size() != 2) betas.refuse("expected two numbers");
      rule.beta1 = betas.list()[0].number(kFraction);
      rule.beta2 = betas.list()[1].number(kFraction);
      flag("amsgrad", rule.amsgrad);
      break;
    }
    case OptimizerKind::rmsprop:
      number("alpha", rule.alpha, kFraction);
      number("momentum", rule.momentum, kFraction);
      flag("centered", rule.centered);
      break;
    case OptimizerKind::adagrad:
      number("lr_decay", rule.lr_decay, kNotNegative);
      number("initial_accumulator_value", rule.initial_accumulator_value, kNotNegative);
      break;
    case OptimizerKind::adadelta: number("rho", rule.rho, kFraction); break;
  }
}

// So that --set can take back what a job says.
bool is_empty_list(const Entry& entry) { return entry.is_list() && entry.node().size() == 0; }

Patterns read_patterns(const Entry& entry) {
  Patterns patterns;
  if (is_empty_list(entry)) return patterns;
  std::ranges::transform(entry.one_or_more(), std::back_inserter(patterns), &Entry::text);
  return patterns;
}

OptimizerGroup read_group(const Entry& entry) {
  OptimizerGroup group;
  entry.section([&](Section& keys) {
    group.match = read_patterns(keys.required("match"));
    if (const auto lr = keys.find("lr")) group.lr = lr->number(kNotNegative);
    if (const auto decay = keys.find("weight_decay")) group.weight_decay = decay->number(kNotNegative);
  });
  return group;
}

void read_init(const Entry& entry, TrainSettings& settings) {
  if (!entry.is_map()) {
    settings.init_file = entry.file_path();
    return;
  }
  entry.section([&](Section& keys) {
    if (const auto bound = keys.find("uniform")) settings.init = Initializer::uniform(bound->number(kNotNegative));
    if (const auto deviation = keys.find("normal"))
      settings.init = Initializer::normal(deviation->number(kNotNegative));
  });
  if (entry.node().size() != 1)
    entry.refuse("expected a safetensors file, a run folder, {uniform: BOUND} or {normal: DEVIATION}");
}

EarlyStop read_early_stop(const Entry& entry) {
  EarlyStop rule;
  entry.section([&](Section& keys) {
    rule.patience = static_cast<int>(keys.required("patience").whole(kPositive));
    rule.metric = keys.or_default("metric", rule.metric).text();
  });
  return rule;
}

Link read_link(const Entry& entry) {
  if (!entry.is_map()) return kLinks.at(entry.one_of({kLinkNames.begin(), kLinkNames.end()}));
  Link link;
  entry.section([&](Section& keys) {
    link = {keys.required("latency_us").number(kNotNegative), keys.required("gb_per_s").number(kPositive)};
  });
  return link;
}

void read_exchange(Section& keys, TrainSettings& settings) {
  if (const auto link = keys.find("link")) settings.link = read_link(*link);
  if (const auto size = keys.find("bucket_mb")) settings.bucket_mb = size->number(kPositive);
  settings.overlap = keys.flag("overlap", settings.overlap);
  settings.shard_optimizer = keys.flag("shard_optimizer", settings.shard_optimizer);
  settings.bf16_gradients = keys.flag("bf16_gradients", settings.bf16_gradients);
  settings.touched_rows = keys.flag("touched_rows", settings.touched_rows);
  settings.spare_multiprocessors = keys.whole("spare_multiprocessors", settings.spare_multiprocessors, {0, 64});
}

float timeout_in(Section& keys) { return keys.number("timeout", kDefaultTimeout, {1, kPositive.greatest}); }

}  // namespace

Optimizer read_optimizer(const Entry& entry, std::vector<OptimizerGroup>& groups) {
  Optimizer rule;
  entry.choice({kOptimizerNames.begin(), kOptimizerNames.end()}, [&](size_t index, Section& keys) {
    rule = Optimizer::of(static_cast<OptimizerKind>(index));
    read_rule_options(keys, rule);
    if (const auto listed = keys.find("groups"); listed && !is_empty_list(*listed))
      std::ranges::transform(listed->list(), std::back_inserter(groups), read_group);
  });
  return rule;
}

Schedule read_schedule(const Entry& entry) {
  constexpr Range kFactor{0, 1, true};
  Schedule schedule;
  entry.choice({kScheduleNames.begin(), kScheduleNames.end()}, [&](size_t index, Section& keys) {
    schedule.kind = static_cast<ScheduleKind>(index);
    schedule.warmup = keys.whole("warmup", schedule.warmup, kNotNegative);
    if (const auto least = schedule.kind != ScheduleKind::constant ? keys.find("min_factor") : std::nullopt)
      schedule.min_factor = least->number({0, 1});
    if (schedule.kind == ScheduleKind::wsd) {
      schedule.decay = keys.number("decay", schedule.decay, kPositive);
      if (schedule.decay > 1 && schedule.decay != std::floor(schedule.decay))
        keys.required("decay").refuse("expected a number of steps, or below 1 their share of the run");
    }
    if (schedule.kind == ScheduleKind::exponential) {
      schedule.factor = keys.required("factor").number(kFactor);
      schedule.after_epoch = keys.whole("after_epoch", schedule.after_epoch, kNotNegative);
    }
    if (schedule.kind == ScheduleKind::plateau) {
      schedule.factor = keys.number("factor", schedule.factor, kFactor);
      schedule.patience = keys.whole("patience", schedule.patience, kNotNegative);
    }
  });
  return schedule;
}

Precision read_precision(const Entry& entry) { return static_cast<Precision>(entry.one_of({"auto", "fp32", "bf16"})); }

float read_timeout(const Entry& root) {
  const auto settings = Section(root).find("train");
  if (!settings || !settings->is_map()) return kDefaultTimeout;
  Section keys(*settings);
  return keys.find("timeout") ? timeout_in(keys) : kDefaultTimeout;
}

TrainSettings read_settings(const Entry& entry, bool is_stateful) {
  TrainSettings settings;
  entry.section([&](Section& keys) {
    settings.batch = static_cast<int>(keys.required("batch").whole(kPositive));
    if (const auto epochs = keys.find("epochs")) settings.epochs = static_cast<int>(epochs->whole(kPositive));
    if (const auto steps = keys.find("steps")) settings.steps = static_cast<int>(steps->whole(kPositive));
    settings.seed = static_cast<unsigned>(keys.or_default("seed", "0").whole(kSeeds));
    settings.shuffle = keys.flag("shuffle", !is_stateful);
    settings.precision = read_precision(keys.or_default("precision", "auto"));
    if (const auto micro_batch = keys.find("micro_batch"))
      settings.micro_batch = static_cast<int>(micro_batch->whole(kPositive));
    settings.recompute = keys.flag("recompute", settings.recompute);
    if (const auto passes = keys.find("skip_passes")) {
      const std::vector<std::string> names = pass_names();
      for (const Entry& pass : passes->one_or_more()) settings.skip_passes.insert(names[pass.one_of(names)]);
    }
    if (const auto clip_norm = keys.find("clip_norm")) settings.clip_norm = clip_norm->number(kPositive);
    if (const auto init = keys.find("init")) read_init(*init, settings);
    if (const auto fresh = keys.find("fresh")) settings.fresh = read_patterns(*fresh);
    if (const auto freeze = keys.find("freeze")) settings.freeze = read_patterns(*freeze);
    if (const auto ema = keys.find("ema")) settings.ema = ema->number(kFraction);
    settings.log_every = keys.whole("log_every", settings.log_every, kPositive);
    if (const auto every = keys.find("valid_every")) settings.valid_every = static_cast<int>(every->whole(kPositive));
    read_exchange(keys, settings);
    settings.stream_data = keys.flag("stream_data", settings.stream_data);
    if (const auto every = keys.find("checkpoint_every"))
      settings.checkpoint_every = static_cast<int>(every->whole(kPositive));
    settings.timeout = timeout_in(keys);
    if (const auto early_stop = keys.find("early_stop")) settings.early_stop = read_early_stop(*early_stop);
  });
  if ((settings.epochs > 0) == (settings.steps > 0)) entry.refuse("give either epochs or steps");
  return settings;
}

}  // namespace lockstep
