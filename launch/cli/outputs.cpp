#include "launch/cli/outputs.hpp"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <string>
#include <variant>
#include <vector>

#include "kernels/system/read_errors.hpp"
#include "launch/job/sections/readers.hpp"
#include "launch/job/yaml/job_yaml.hpp"
#include "runtime/formats/bytes/byte_source.hpp"
#include "runtime/formats/images/image_file.hpp"
#include "runtime/run_folder/run_folder.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

struct Input {
  std::string what;
  fs::path path;
};
using Inputs = std::vector<Input>;

bool is_file(const fs::path& path) { return type_of_file(path) == fs::file_type::regular; }
bool is_folder(const fs::path& path) { return type_of_file(path) == fs::file_type::directory; }

void add_matches(Inputs& inputs, const std::string& what, const Paths& patterns) {
  for (const fs::path& pattern : patterns) {
    try {
      for (const fs::path& file : matches_of(pattern)) inputs.push_back({what, file});
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): a run's data may be gone
    }
  }
}

// A file, or each file of a run folder.
void add_weights(Inputs& inputs, const std::string& what, const fs::path& path) {
  for (const fs::path& file : is_folder(path) ? RunFolder::files_in(path) : Paths{path}) inputs.push_back({what, file});
}

Paths patterns_of(const DataKeys::Set& set) {
  if (const auto* text = std::get_if<DataKeys::Text>(&set)) return {text->path};
  if (const auto* corpus = std::get_if<TokenCorpus>(&set)) return corpus->files;
  Paths patterns;
  for (Source source : std::get<DataKeys::Sources>(set)) {
    std::ranges::copy(source.files, std::back_inserter(patterns));
    for (const Role* role : source.roles()) std::ranges::copy(role->files, std::back_inserter(patterns));
  }
  return patterns;
}

void add_inputs_of_job(Inputs& inputs, const fs::path& file, const Arguments& arguments) {
  const Entry root = parse_job(file, arguments.overrides);
  // A run may go on from the job file that it wrote itself, and writes that anew.
  const bool is_runs_own = data_section(root).find("fitted") && !arguments.out.empty() &&
                           is_same_file(file, fs::path(arguments.out) / RunFolder::kJobFile);
  if (!is_runs_own) inputs.push_back({"the job file", file});
  Section keys(root);
  const DataKeys data = read_data(keys.required("data"));
  for (const DataKeys::Set* set : {&data.train, &data.valid, &data.test})
    add_matches(inputs, "the job's data", patterns_of(*set));
  if (const auto init = Section(keys.required("train")).find("init"); init && init->node().IsScalar())
    add_weights(inputs, "the file of train.init", init->file_path());
}

Inputs inputs_of(const Arguments& arguments) {
  Inputs inputs{{"the hostfile", arguments.hostfile}};
  for (const auto* words : {&arguments.inputs, &arguments.targets, &arguments.example_weights, &arguments.lengths}) {
    for (const std::string& word : *words) add_matches(inputs, "the input", {word, word.substr(word.find('=') + 1)});
  }
  const fs::path subject = arguments.subject;
  if (is_folder(subject)) add_weights(inputs, "the run's own", subject);
  if (const fs::path job = is_folder(subject) ? subject / RunFolder::kJobFile : subject; is_file(job))
    add_inputs_of_job(inputs, job, arguments);
  return inputs;
}

// Those that the user names. `init` refuses any file that exists.
Paths named_outputs(std::string_view command, const Arguments& arguments) {
  Paths outputs{arguments.trace, command == "init" ? "" : arguments.output};
  if (command == "scale") {
    const fs::path folder = arguments.out.empty() ? "scaling" : arguments.out;
    outputs.insert(outputs.end(), {folder / "scaling.json", folder / "scaling.svg"});
  }
  std::erase(outputs, "");
  return outputs;
}

// Folders of images and HDF5 files bring in other files, through links too. No output is of either kind.
bool is_image_or_hdf5(const fs::path& file) try {
  const std::string start = ByteSource(file).read_some(4);
  return ImageFile::is_named_like_one(file) || start.starts_with("\xff\xd8") || start == "\x89PNG" ||
         start == "\x89HDF";
} catch (const InputError&) {
  return false;
}

void check_is_no_file_of_a_run(const fs::path& output, const fs::path& new_run) {
  std::error_code ignored;
  const auto resolved = [&](const fs::path& path) { return fs::weakly_canonical(fs::absolute(path), ignored); };
  for (const fs::path& path : {fs::absolute(output), resolved(output)}) {
    const fs::path folder = RunFolder::that_would_own(path);
    if (folder.empty()) continue;
    const fs::path lock = folder / RunFolder::kLockFile;
    if (is_file(lock) || (!new_run.empty() && resolved(lock) == resolved(new_run / RunFolder::kLockFile))) {
      refuse("the output {} would overwrite a file of the run in {}; choose another name", output.string(),
             folder.string());
    }
  }
}

}  // namespace

void check_outputs_spare_inputs(std::string_view command, const Arguments& arguments) {
  const fs::path new_run = command == "train" ? arguments.out : "";
  const Paths named = named_outputs(command, arguments);
  for (const fs::path& output : named) check_is_no_file_of_a_run(output, new_run);
  Paths replaced = is_folder(new_run) ? RunFolder::files_in(new_run) : Paths{};
  std::ranges::copy_if(named, std::back_inserter(replaced), is_file);
  if (replaced.empty()) return;
  for (const Input& input : inputs_of(arguments)) {
    for (const fs::path& output : replaced) {
      if (!is_same_file(output, input.path)) continue;
      refuse("the output {} would overwrite {} {}; write it elsewhere", output.string(), input.what,
             input.path.string());
    }
  }
  for (const fs::path& output : replaced) {
    if (is_image_or_hdf5(output))
      refuse("the output {} would overwrite an image or an HDF5 file; choose another name", output.string());
  }
}

}  // namespace lockstep
