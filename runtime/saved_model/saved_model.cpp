#include "runtime/saved_model/saved_model.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <memory>

#include "kernels/core/error.hpp"
#include "kernels/system/files.hpp"
#include "layers/ops/state.hpp"
#include "runtime/formats/bytes/checksum.hpp"
#include "runtime/saved_model/graph_json.hpp"
#include "runtime/saved_model/job_json.hpp"
#include "runtime/saved_model/model_inputs.hpp"

namespace lockstep {
namespace {

using Json = nlohmann::json;

constexpr int kVersion = 2;
constexpr size_t kLargestFile = size_t{1} << 30U;

struct LossFunctions {
  SavedFunction score, probabilities;
};

struct Functions {
  SavedFunction forward;              // the values and the lengths of each head in turn
  std::vector<LossFunctions> losses;  // one for each head
};

// The same function, known by its type.
template <class Function>
struct Described {
  Function function;

  auto operator()(const auto&... arguments) const { return function(arguments...); }
};

template <class Function>
bool is_described(const Function& function) {
  return function.template target<Described<Function>>() != nullptr;
}

// The loss sees the model's output, whose steps need not be the input's.
void record_loss(const Loss& loss, const GraphOptions& options, const Spec& output, LossFunctions& saved) {
  const int64_t steps = steps_in(output.shape);
  const std::vector<StepAxis> axes(steps > 0 ? 1 : 0, {steps, steps});
  const auto input = [](Graph& graph, const char* name, const Spec& spec, const Sizes& sizes) {
    return graph_input(graph, name, resized(spec, sizes.batch, sizes.steps.empty() ? 0 : sizes.steps[0]));
  };
  const Spec floats = output.with_type(DType::f32), per_row = floats.with_cols(1);
  std::vector targets{floats};
  if (loss.takes_classes) targets.push_back(per_row.with_type(DType::i32));
  for (const Spec& target : targets) {
    saved.score.record(options, axes, [&](Graph& graph, const Sizes& sizes) {
      const std::vector inputs{input(graph, "output", output, sizes), input(graph, "target", target, sizes),
                               input(graph, "weight", per_row, sizes)};
      const Score score = loss.score(inputs[0], inputs[1], inputs[2]);
      return std::vector{score.terms, score.hits};
    });
  }
  if (!loss.probabilities) return;
  saved.probabilities.record(options, axes, [&](Graph& graph, const Sizes& sizes) {
    return std::vector{loss.probabilities(input(graph, "output", floats, sizes))};
  });
}

Functions record_functions(const Job& job) {
  const std::vector<Head> heads = job.all_heads();
  Functions saved{{}, std::vector<LossFunctions>(heads.size())};
  for (const DType type : {DType::f32, DType::bf16}) {
    const GraphOptions options{type, false};
    const ModelInputs inputs(job.model, job.train, job.head_names(), type);
    std::map<std::string, Spec> trained;  // the outputs, by head
    saved.forward.record(options, inputs.axes(), [&](Graph& graph, const Sizes& sizes) {
      ModelTrace trace{graph};
      const Flows flows = job.model.run(Scope(trace), inputs.add_to(graph, sizes), job.head_names());
      std::vector<Value> outputs;
      for (const Head& head : heads) {
        const Flow& flow = flows.at(head.name);
        if (sizes.steps == least_steps(inputs.axes())) trained[head.name] = flow.values.spec();
        outputs.insert(outputs.end(), {flow.values, flow.lengths});
      }
      return outputs;
    });
    for (size_t i = 0; i < trained.size(); ++i)
      record_loss(heads[i].loss, options, trained.at(heads[i].name), saved.losses[i]);
  }
  return saved;
}

// The first line holds the version, and the checksum of all that follows it.
std::string framed(const Json& content) {
  const std::string body = "\"content\":" + content.dump(-1, ' ', false, Json::error_handler_t::replace) + "}\n";
  return fmt::format("{{\"lockstep_model\":{},\"checksum\":\"{}\",\n{}", kVersion, Checksum().add(body).text(), body);
}

Json unframed(const std::string& text) {
  Json file = Json::parse(text, nullptr, false);
  if (!file.contains("lockstep_model")) refuse("it is damaged; restore it");
  if (file["lockstep_model"] > kVersion) refuse("a later version of Lockstep wrote it; use that version");
  if (file["checksum"] != Checksum().add(std::string_view(text).substr(text.find('\n') + 1)).text())
    refuse("it is damaged or was edited, since its checksum does not match; restore it");
  return std::move(file.at("content"));
}

std::shared_ptr<const SavedFunction> function_in(const Json& content, const char* key) {
  return std::make_shared<const SavedFunction>(content.at(key).get<SavedFunction>());
}

// A saved forward pass. A lone input or head answers to any name.
struct SavedForward {
  std::shared_ptr<const SavedFunction> function;
  Names inputs, heads;

  static size_t place_among(const Names& known, const std::string& name, const char* kind) {
    const auto found = std::ranges::find(known, name);
    if (found != known.end()) return found - known.begin();
    if (known.size() > 1) refuse("the run's model has no {} {}, only {}", kind, shown(name), listed(known));
    return 0;
  }

  Flows operator()(const Scope& /*scope*/, const Flows& given, const Names& wanted) const {
    if (given.size() != inputs.size()) refuse("the run's model takes {} input(s), not {}", inputs.size(), given.size());
    std::vector<Flow> ordered(inputs.size());
    for (const auto& [name, flow] : given) ordered[place_among(inputs, name, "input")] = flow;
    std::vector<Value> values;
    for (const Flow& flow : ordered) {
      values.push_back(flow.values);
      if (flow.lengths) values.push_back(flow.lengths);
    }
    const std::vector<Value> results = (*function)("the run's model", values);
    Flows outputs;
    for (const std::string& head : wanted) {
      const size_t first = 2 * place_among(heads, head, "head");
      outputs[head] = {results.at(first), results.at(first + 1)};
    }
    return outputs;
  }
};

Json loss_json(const Loss& loss, const LossFunctions& functions) {
  Json json{{"score", functions.score}};
  if (loss.probabilities) json["probabilities"] = functions.probabilities;
  return json;
}

void read_loss(const Json& content, Loss& loss) {
  loss.score = [score = function_in(content, "score")](Value output, Value target, Value weight) -> Score {
    const std::vector<Value> outputs = (*score)("the run's loss", {output, target, weight});
    return {outputs.at(0), outputs.at(1)};
  };
  if (content.contains("probabilities")) {
    loss.probabilities = [link = function_in(content, "probabilities")](Value output) {
      return (*link)("the run's link to probabilities", {output}).at(0);
    };
  }
}

SavedModel model_in(const Json& content) {
  SavedModel saved{read_fields(content.at("job")), content.at("example_shape").get<Shape>(),
                   content.value("tokens", "")};
  Job& job = saved.job;
  const SavedForward forward{function_in(content, "forward"), names_of_parts(job.schema.inputs), job.head_names()};
  job.model.forward = [forward](const Scope& scope, const Flow& input) {
    return forward(scope, {{"", input}}, {""}).at("");
  };
  job.model.forward_named = forward;
  if (job.heads.empty()) read_loss(content, job.loss);
  for (size_t i = 0; i < job.heads.size(); ++i) read_loss(content.at("heads").at(i), job.heads[i].loss);
  return saved;
}

// Without parts, a schema answers for each name with its own fields. So those are what its new parts start from.
void add_parts(Schema& schema, const DataSet& set) {
  Schema whole = schema;
  whole.inputs = whole.heads = {};
  const auto parts_for = [&](const auto& named) {
    std::vector<Schema> parts(named.size(), whole);
    for (size_t i = 0; i < parts.size(); ++i) parts[i].name = named[i].name;
    return parts;
  };
  if (schema.inputs.empty()) schema.inputs = parts_for(set.inputs);
  if (schema.heads.empty()) schema.heads = parts_for(set.targets);
  schema.name_parts(set.input_names(), set.target_names());
}

void complete_input(Schema& schema, const DataSet& set, bool is_text) {
  const Column::Format input = Standardization::undo(set.input).first->format();
  const bool is_corpus = is_text || input.index_bound > 0;  // whose lengths only mark where the text ends
  schema.has_lengths = set.length && !is_corpus;
  if (!schema.name.empty()) schema.shape = set.input->example_shape();
  if (schema.examples == 0) schema.examples = set.examples();
  if (schema.layout != ImageLayout::unknown) return;
  schema.layout = ImageLayout::channels_first;
  if (input.shape.size() == 4 && input.scale == kPixelScale) {
    schema.has_pixels = true;
    schema.levels = Levels::bytes;
  }
}

}  // namespace

Job completed(Job job) {
  if (!job.train) return job;
  Schema& schema = job.schema;
  // A program may have told either its job or its reader what to do with gaps.
  if (job.missing.action == Missing::Action::error) job.missing = schema.read_with.missing;
  schema.read_with.missing = job.missing;
  add_parts(schema, job.train);
  for (const std::string& name : job.train.input_names())
    complete_input(schema.of_input(name), job.train.of_input(name), job.vocabulary != nullptr);
  if (schema.examples == 0) schema.examples = job.train.examples();
  for (Schema& head : schema.heads) head.examples = schema.examples;  // so that no reader finds classes for it
  return job;
}

void mark_as_described(Job& job) {
  job.model.forward = Described<decltype(Layer::forward)>{job.model.forward};
  for (Head& head : job.heads) head.loss.score = Described<decltype(Loss::score)>{head.loss.score};
  if (job.heads.empty()) job.loss.score = Described<decltype(Loss::score)>{job.loss.score};
}

void update_saved_model(const Job& job, const Destination& file) {
  const auto has_described_loss = [](const Head& head) { return is_described(head.loss.score); };
  if (!job.text.empty() && is_described(job.model.forward) &&
      std::ranges::all_of(job.all_heads(), has_described_loss)) {
    std::filesystem::remove(file.path);
    return;
  }
  const Job described = completed(job);
  const Functions functions = record_functions(job);
  const Shape example = job.train.input ? job.train.input->example_shape() : Shape{};
  Json content{{"job", fields_json(described)},
               {"example_shape", example.empty() && job.train.input ? Shape{1} : example},
               {"forward", functions.forward}};
  if (job.heads.empty()) content.update(loss_json(job.loss, functions.losses[0]));
  for (size_t i = 0; i < job.heads.size(); ++i)
    content["heads"].push_back(loss_json(job.heads[i].loss, functions.losses[i]));
  if (job.vocabulary) content["tokens"] = job.vocabulary->has_words() ? "words" : "bytes";
  write_file(file, framed(content));
}

SavedModel read_saved_model(const std::filesystem::path& file) {
  open_to_read(file);
  if (std::filesystem::file_size(file) > kLargestFile)
    refuse("{} is past the limit of {} for a saved model", file.string(), bytes_to_text(kLargestFile));
  const std::string text = read_file(file);
  try {
    return model_in(unframed(text));
  } catch (const InputError& error) {
    refuse("cannot read the saved model {}: {}", file.string(), error.what());
  } catch (const Json::exception& error) {
    refuse("cannot read the saved model {}: it is damaged ({}); restore it", file.string(), error.what());
  }
}

}  // namespace lockstep
