#include "runtime/saved_model/saved_model.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <memory>

#include "kernels/core/error.hpp"
#include "kernels/system/files.hpp"
#include "layers/ops/state.hpp"
#include "runtime/formats/bytes/checksum.hpp"
#include "runtime/replica/pass.hpp"
#include "runtime/saved_model/graph_json.hpp"
#include "runtime/saved_model/job_json.hpp"

namespace lockstep {
namespace {

using Json = nlohmann::json;

constexpr int kVersion = 1;
constexpr size_t kLargestFile = size_t{1} << 30U;

struct Functions {
  SavedFunction forward, score, probabilities;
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
void record_loss(const Loss& loss, const GraphOptions& options, const Spec& output, Functions& saved) {
  const int64_t steps = steps_in(output.shape);
  const Spec floats = output.with_type(DType::f32), per_row = floats.with_cols(1);
  std::vector targets{floats};
  if (loss.takes_classes) targets.push_back(per_row.with_type(DType::i32));
  for (const Spec& target : targets) {
    saved.score.record(options, steps, [&](Graph& graph, Sizes sizes) {
      const std::vector inputs{graph_input(graph, "output", resized(output, sizes)),
                               graph_input(graph, "target", resized(target, sizes)),
                               graph_input(graph, "weight", resized(per_row, sizes))};
      const Score score = loss.score(inputs[0], inputs[1], inputs[2]);
      return std::vector{score.terms, score.hits};
    });
  }
  if (!loss.probabilities) return;
  saved.probabilities.record(options, steps, [&](Graph& graph, Sizes sizes) {
    return std::vector{loss.probabilities(graph_input(graph, "output", resized(floats, sizes)))};
  });
}

Functions record_functions(const Job& job) {
  Functions saved;
  for (const DType type : {DType::f32, DType::bf16}) {
    const GraphOptions options{type, false};
    const Spec batch = input_batch(job.model, job.train, "", 1, type);
    std::optional<Spec> output;
    saved.forward.record(options, steps_in(batch.shape), [&](Graph& graph, Sizes sizes) {
      ModelTrace trace{graph};
      const Flow flow = job.model.forward(Scope(trace), model_inputs(graph, batch, sizes));
      if (sizes.steps == steps_in(batch.shape)) output = flow.values.spec();
      return std::vector{flow.values, flow.lengths};
    });
    if (output) record_loss(job.loss, options, *output, saved);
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
  if (file["lockstep_model"] != kVersion) refuse("a later version of Lockstep wrote it; use that version");
  if (file["checksum"] != Checksum().add(std::string_view(text).substr(text.find('\n') + 1)).text())
    refuse("it is damaged or was edited, since its checksum does not match; restore it");
  return std::move(file.at("content"));
}

std::shared_ptr<const SavedFunction> function_in(const Json& content, const char* key) {
  return std::make_shared<const SavedFunction>(content.at(key).get<SavedFunction>());
}

SavedModel model_in(const Json& content) {
  SavedModel saved{read_fields(content.at("job")), content.at("example_shape").get<Shape>(),
                   content.value("tokens", "")};
  saved.job.model.forward = [forward = function_in(content, "forward")](const Scope&, const Flow& input) -> Flow {
    const std::vector<Value> outputs = (*forward)(
        "the run's model", input.lengths ? std::vector{input.values, input.lengths} : std::vector{input.values});
    return {outputs.at(0), outputs.at(1)};
  };
  Loss& loss = saved.job.loss;
  loss.score = [score = function_in(content, "score")](Value output, Value target, Value weight) -> Score {
    const std::vector<Value> outputs = (*score)("the run's loss", {output, target, weight});
    return {outputs.at(0), outputs.at(1)};
  };
  if (content.contains("probabilities")) {
    loss.probabilities = [link = function_in(content, "probabilities")](Value output) {
      return (*link)("the run's link to probabilities", {output}).at(0);
    };
  }
  return saved;
}

}  // namespace

Job completed(Job job) {
  if (!job.train) return job;
  Schema& schema = job.schema;
  // A program may have told either its job or its reader what to do with gaps.
  if (job.missing.action == Missing::Action::error) job.missing = schema.read_with.missing;
  schema.read_with.missing = job.missing;
  const Column::Format input = Standardization::undo(job.train.input).first->format();
  const bool is_corpus = job.vocabulary || input.index_bound > 0;  // whose lengths only mark where the text ends
  schema.has_lengths = job.train.length && !is_corpus;
  if (schema.examples == 0) schema.examples = job.train.examples();
  if (schema.layout != ImageLayout::unknown) return job;
  schema.layout = ImageLayout::channels_first;
  if (input.shape.size() == 4 && input.scale == kPixelScale) {
    schema.has_pixels = true;
    schema.levels = Levels::bytes;
  }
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
  const Shape example = job.train.input->example_shape();
  Json content{{"job", fields_json(described)},
               {"example_shape", example.empty() ? Shape{1} : example},
               {"forward", functions.forward},
               {"score", functions.score}};
  if (job.loss.probabilities) content["probabilities"] = functions.probabilities;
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
