#include "runtime/train/step/identity.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <array>

#include "kernels/core/error.hpp"
#include "kernels/system/files.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

constexpr size_t kMostDifferencesShown = 4;
constexpr const char *kInitFact = "train.init", *kAbsent = "absent", *kFromFile = "a file with checksum ";

template <class Value>
void note(Facts& facts, const std::string& name, const Value& value) {
  facts[name] = fmt::to_string(value);
}

void note_optimizer(Facts& facts, const Optimizer& rule) {
  note(facts, "optimizer", kOptimizerNames.at(static_cast<size_t>(rule.kind)));
  for (const auto& [key, value] : {std::pair{"lr", rule.lr},
                                   {"weight_decay", rule.weight_decay},
                                   {"eps", rule.eps},
                                   {"momentum", rule.momentum},
                                   {"dampening", rule.dampening},
                                   {"betas.0", rule.beta1},
                                   {"betas.1", rule.beta2},
                                   {"alpha", rule.alpha},
                                   {"lr_decay", rule.lr_decay},
                                   {"initial_accumulator_value", rule.initial_accumulator_value},
                                   {"rho", rule.rho}}) {
    note(facts, fmt::format("optimizer.{}", key), value);
  }
  note(facts, "optimizer.nesterov", rule.nesterov != 0);
  note(facts, "optimizer.amsgrad", rule.amsgrad != 0);
  note(facts, "optimizer.centered", rule.centered != 0);
  note(facts, "optimizer.decay_norms_and_biases", rule.decay_norms_and_biases != 0);
}

void note_schedule(Facts& facts, const Schedule& schedule) {
  note(facts, "schedule", kScheduleNames.at(static_cast<size_t>(schedule.kind)));
  note(facts, "schedule.warmup", schedule.warmup);
  note(facts, "schedule.factor", schedule.factor);
  note(facts, "schedule.after_epoch", schedule.after_epoch);
  note(facts, "schedule.patience", schedule.patience);
  note(facts, "schedule.min_factor", schedule.min_factor);
  note(facts, "schedule.decay", schedule.decay);
}

void note_fine_tuning(Facts& facts, const Job& job) {
  const auto as_list = [](const Patterns& patterns) { return fmt::format("[{}]", fmt::join(patterns, ", ")); };
  facts["train.freeze"] = as_list(job.settings.freeze);
  if (!job.settings.fresh.empty()) facts["train.fresh"] = as_list(job.settings.fresh);
  note(facts, "train.ema", job.settings.ema);
  note(facts, "the number of optimizer.groups", job.optimizer_groups.size());
  for (size_t index = 0; const OptimizerGroup& group : job.optimizer_groups) {
    const std::string key = fmt::format("optimizer.groups.{}.", index++);
    facts[key + "match"] = as_list(group.match);
    note(facts, key + "lr", group.lr.value_or(job.optimizer.lr));
    note(facts, key + "weight_decay", group.weight_decay.value_or(job.optimizer.weight_decay));
  }
}

void note_augmentation(Facts& facts, const Augmentation& all) {
  std::vector<std::string> items;
  if (all.crop == Crop::padded) items.push_back(fmt::format("random_crop: {{padding: {}}}", all.padding));
  if (all.crop == Crop::resized) {
    items.push_back(fmt::format("random_resized_crop: {{scale: [{}, {}], ratio: [{}, {}]}}", all.least_scale,
                                all.most_scale, all.least_ratio, all.most_ratio));
  }
  if (all.flip > 0) items.push_back(fmt::format("flip: {{p: {}}}", all.flip));
  if (all.mixup > 0) items.push_back(fmt::format("mixup: {{alpha: {}}}", all.mixup));
  if (all.cutmix > 0) items.push_back(fmt::format("cutmix: {{alpha: {}}}", all.cutmix));
  facts["data.augment"] = fmt::format("[{}]", fmt::join(items, ", "));
}

void note_model(Facts& facts, Plan& plan) {
  std::vector<std::string> kinds;
  for (const LayerSummary& layer : plan.step().summary()) kinds.push_back(layer.kind);
  facts["model"] = fmt::format("[{}]", fmt::join(kinds, ", "));
  const auto& parameters = plan.replica().parameters.all();
  note(facts, "the number of parameter tensors", parameters.size());
  for (const Parameter& parameter : parameters) facts["the shape of " + parameter.name] = to_text(parameter.shape);
}

void note_loss(Facts& facts, const Job& job, const Head& head) {
  const Loss& loss = head.loss;
  const std::string key = head.name.empty() ? "loss" : "loss." + head.name;
  note(facts, key, loss.name);
  const bool is_count = loss.normalize == Normalize::mean_weight && !job.train.of_head(head.name).weight;
  note(facts, key + ".normalize", is_count ? "count" : kNormalizeNames.at(static_cast<size_t>(loss.normalize)));
  note(facts, key + ".ignore", loss.ignore);
  note(facts, key + ".label_smoothing", loss.label_smoothing);
  if (loss.delta > 0) note(facts, key + ".delta", loss.delta);
  note(facts, key + ".scale", loss.scale);
}

// `checksum_of` is given a column and its name, such as data.train.input.
Facts facts_of(Plan& plan, const std::function<Checksum(const Column&, const std::string&)>& checksum_of) {
  const Job& job = plan.replica().job;
  Facts facts = job.layer_options;
  for (const auto& [name, set] : {std::pair{"train", &job.train}, {"valid", &job.valid}, {"test", &job.test}}) {
    for (const auto& [role, column] : set->roles()) {
      const std::string key = fmt::format("data.{}.{}", name, role);
      facts[key] =
          column ? fmt::format("{} with checksum {}", to_text(column->format().shape), checksum_of(*column, key).text())
                 : kAbsent;
    }
  }
  note_augmentation(facts, job.augmentation);
  note_model(facts, plan);
  for (const Head& head : job.all_heads()) note_loss(facts, job, head);
  note(facts, "the list of heads", fmt::format("[{}]", fmt::join(job.head_names(), ", ")));
  note_optimizer(facts, job.optimizer);
  note_schedule(facts, job.schedule);
  note_fine_tuning(facts, job);
  note(facts, "train.batch", job.settings.batch);
  note(facts, "train.seed", job.settings.seed);
  note(facts, "train.shuffle", plan.step().loader().sharding().shuffle != 0);
  note(facts, "train.clip_norm", job.settings.clip_norm);
  note(facts, "train.early_stop.metric", job.watched_metric());
  return facts;
}

// Nothing is said of a file that is gone, or of a run that still changes.
void note_initialization(Facts& facts, const TrainSettings& settings) {
  if (settings.init) {
    facts[kInitFact] = fmt::format("{} {}", settings.init->kind == Initializer::Kind::normal ? "normal" : "uniform",
                                   settings.init->scale);
  } else if (settings.init_file.empty()) {
    facts[kInitFact] = kAbsent;
  } else if (std::filesystem::is_regular_file(settings.init_file)) {
    facts[kInitFact] = kFromFile + Checksum().add(read_file(settings.init_file)).text();
  }
}

// What a resumed run may change, but what ranks must share.
void note_conduct(Facts& facts, Plan& plan) {
  const TrainSettings& settings = plan.replica().job.settings;
  note(facts, "the length in steps (train.epochs or train.steps)", plan.step().total_steps());
  note(facts, "train.precision", plan.replica().compute_type == DType::bf16 ? "bf16" : "fp32");
  note(facts, "train.micro_batch", settings.micro_batch);
  note(facts, "train.bucket_mb", settings.bucket_mb);
  note(facts, "train.valid_every", settings.valid_every);
  note(facts, "train.checkpoint_every", settings.checkpoint_every);
  note(facts, "train.early_stop.patience", settings.early_stop.value_or(EarlyStop{}).patience);
  Checksum collectives;
  for (const Program* program : plan.step().programs()) {
    for (const Task& task : program->tasks()) {
      if (task.lane == Lane::communication) collectives.add(task.name);
    }
  }
  note(facts, "the schedule of collectives (which can also differ between kinds of GPU)", collectives.text());
}

}  // namespace

Facts identity_of(Plan& plan) {
  const World& world = plan.replica().rank.world;
  Facts facts = facts_of(plan, [&](const Column& /*column*/, const std::string& key) {
    std::string mine(sizeof(Checksum), '\0');
    write_as(mine.data(), plan.part_checksums().at(key));
    Checksum whole;
    for (const std::string& part : world.all_gather(mine)) whole.append(read_as<Checksum>(part.data()));
    return whole;
  });
  world.together([&] {
    if (world.is_root()) note_initialization(facts, plan.replica().job.settings);
    for (const Parameter& parameter : plan.replica().parameters.all()) {
      if (as_utf8(parameter.name) != parameter.name)
        refuse("the name {} is not UTF-8, which a safetensors file needs; rename its layer", shown(parameter.name));
    }
  });
  Facts storable;
  for (const auto& [name, value] : facts) storable[as_utf8(name)] = as_utf8(value);
  return storable;
}

void add_later_defaults(Facts& saved) {
  Facts defaults;
  note_schedule(defaults, {});
  note_fine_tuning(defaults, {});
  note(defaults, "loss.scale", Loss{}.scale);
  for (const auto& [key, value] : saved) {
    if (value == "gelu") defaults[key + ".gelu.exact"] = "false";
    if (key.ends_with(".residual.body")) defaults[key.substr(0, key.rfind('.')) + ".dropout"] = "0";
  }
  saved.merge(defaults);
}

void keep_initialization(Facts& identity, const Facts& saved) {
  const auto began = saved.find(kInitFact);
  if (began == saved.end() || !began->second.starts_with(kFromFile)) return;
  if (!identity.contains(kInitFact) || identity[kInitFact] == kAbsent) identity[kInitFact] = began->second;
}

std::string differences(const Facts& here, const Facts& other, const std::string& there) {
  std::vector<std::string> found;
  for (const auto& [name, value] : here) {
    const auto theirs = other.find(name);
    if (theirs != other.end() && theirs->second != value)
      found.push_back(fmt::format("{} is {} here, but {} {}", name, value, theirs->second, there));
  }
  if (const size_t count = found.size(); count > kMostDifferencesShown) {
    found.resize(kMostDifferencesShown);
    found.push_back(fmt::format("and {} more", count - kMostDifferencesShown));
  }
  return fmt::to_string(fmt::join(found, "; "));
}

void check_ranks_agree(Plan& plan) {
  const World& world = plan.replica().rank.world;
  if (world.size() == 1) return;
  Facts mine;
  world.together([&] {
    mine = facts_of(plan, [](const Column& column, const std::string& /*key*/) { return sample_checksum(column); });
    note_conduct(mine, plan);
  });
  std::vector<uint8_t> roots = nlohmann::json::to_cbor(mine);
  world.broadcast_resizing(roots);
  world.together([&] {
    const std::string found = differences(mine, nlohmann::json::from_cbor(roots).get<Facts>(), "on rank 0");
    if (!found.empty()) refuse("the ranks do not have the same job: {}. Give all the same files and options", found);
  });
}

}  // namespace lockstep
