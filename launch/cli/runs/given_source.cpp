#include "launch/cli/runs/given_source.hpp"

#include <algorithm>
#include <map>

#include "kernels/core/error.hpp"
#include "launch/job/yaml/section.hpp"
#include "runtime/data/images/image_folder.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

// What an option says of each input or head. Words without a NAME= are under the empty name.
using WordsByName = std::map<std::string, Names>;

WordsByName by_name(const char* option, const Names& words, const Names& names) {
  WordsByName found;
  for (const std::string& word : words) {
    const size_t sign = word.find('=');
    const std::string name = word.substr(0, sign);
    std::error_code ignored;
    // A path may have that sign too, as in year=2024/*.csv.
    const bool is_path = fs::exists(word.substr(0, word.find('/')), ignored) || name.find('/') != std::string::npos;
    if (sign == std::string::npos || names[0].empty() || is_path) {
      found[""].push_back(word);
    } else if (std::ranges::count(names, name) == 0) {
      refuse("--{} {}: the model has no such name{}", option, word, suggestion(name, names));
    } else {
      found[name].push_back(word.substr(sign + 1));
    }
  }
  return found;
}

// The role of that input or head, or else the one without a name.
Role& role_of(Source& source, size_t role, const std::string& name) {
  if (name.empty()) return source.*kRoles[role];
  std::vector<NamedRole>& roles = source.*kNamedRoles[role];
  NamedRole* found = find_part(roles, name);
  return (found != nullptr ? *found : roles.emplace_back(NamedRole{name, {}})).role;
}

class GivenSource {
 public:
  GivenSource(const TrainedModel& trained, const Arguments& arguments, const Names& inputs)
      : trained_(trained), inputs_(trained.data.input_names()) {
    if (const auto* sources = std::get_if<DataKeys::Sources>(&trained.data.train); sources && !sources->empty())
      training_ = sources->front();
    WordsByName files = by_name("input", inputs, inputs_);
    source_ = trained.data.like_training({files[""].begin(), files[""].end()});
    files.erase("");
    for (const auto& [name, words] : files) role_of(source_, kInput, name).files = {words.begin(), words.end()};
    for (const auto& [name, keys] : owned("key", arguments.keys, inputs_)) role_of(source_, kInput, name).names = keys;
    if (!inputs_[0].empty()) check_inputs();
    if (!files.empty()) follow_inputs();
    take_inputs_as_targets();
    if (!trained.folds.empty()) trained.data.add_fold_role(source_);

    const Names heads = trained.data.target_names();
    set(kTarget, owned("target", arguments.targets, heads));
    const WordsByName weights = by_name("weight", arguments.example_weights, heads);
    if (weights.contains("")) source_.weights.clear();
    set(kWeight, weights);
    const WordsByName lengths = by_name("length", arguments.lengths, inputs_);
    const bool is_lone = lengths.contains("") && training_.lengths.size() == 1;
    set(kLength, owned("length", arguments.lengths, is_lone ? names_of_parts(training_.lengths) : inputs_));
  }

  const Source& source() const { return source_; }

 private:
  // A word without a name is for the only one of `names`.
  static WordsByName owned(const char* option, const Names& words, const Names& names) {
    WordsByName found = by_name(option, words, names);
    const auto bare = found.extract("");
    if (!bare) return found;
    if (names.size() > 1) {
      refuse("--{0} {1}: say which of {2} that is for, as in --{0} {3}={1}", option, bare.mapped()[0], listed(names),
             names[0]);
    }
    std::ranges::copy(bare.mapped(), std::back_inserter(found[names[0]]));
    return found;
  }

  static const Paths& files_of(const Source& source, const Role& role) {
    return role.files.empty() ? source.files : role.files;
  }
  const Paths& trained_files(const std::string& input) {
    return files_of(training_, role_of(training_, kInput, input));
  }
  const Paths& given_files(const std::string& input) { return files_of(source_, role_of(source_, kInput, input)); }

  // Inputs that training took from different files could get the same array of one. An input that was a file
  // without names is looked for under its own name.
  void check_inputs() {
    Names sharing;
    for (const auto& [name, role] : source_.inputs) {
      if (role.files.empty() && source_.files.empty())
        refuse("the model also has the input {0}; add --input {0}=FILE", name);
      if (role.files.empty() && role.names.empty()) sharing.push_back(name);
    }
    for (const std::string& name : sharing.size() > 1 ? sharing : Names{}) {
      const bool had_names = !trained_.job.schema.of_input(name).features.empty();
      if (had_names ? trained_files(name) != trained_files(sharing[0])
                    : std::ranges::any_of(source_.files, is_image_path)) {
        refuse(
            "training took {0} from a file of its own; give it as --input {0}=FILE, or name its array as --key "
            "{0}=NAME",
            name);
      }
      if (!had_names) role_of(source_, kInput, name).names = {name};
    }
  }

  // Where the files are now that training had as `trained`. Empty if no input had them.
  Paths successors_of(const Paths& trained, const std::string& owner) {
    Names inputs = inputs_;
    std::erase_if(inputs, [&](const std::string& input) { return trained_files(input) != trained; });
    if (inputs.empty()) return {};
    const auto is_shared = [&](const std::string& input) { return given_files(input) == source_.files; };
    const bool has_spare_file = !source_.files.empty() && std::ranges::none_of(inputs_, is_shared);
    if (has_spare_file || std::ranges::any_of(inputs, is_shared)) return source_.files;
    return given_files(std::ranges::count(inputs, owner) > 0 ? owner : inputs[0]);
  }

  // Columns and arrays that lay beside an input are looked for beside it again.
  void follow_inputs() {
    for (size_t role = kTarget; role < kModelRoles; ++role) {
      const auto moved = [&](const Role& known, const std::string& name) {
        const Paths files = known.names.empty() ? Paths{} : successors_of(files_of(training_, known), name);
        return files.empty() ? Role{} : Role{known.names, files};
      };
      source_.*kRoles[role] = moved(training_.*kRoles[role], "");
      (source_.*kNamedRoles[role]).clear();
      for (const auto& [name, known] : training_.*kNamedRoles[role]) {
        if (const Role found = moved(known, name)) role_of(source_, role, name) = found;
      }
    }
  }

  // For an autoencoder. A target in a file of its own is otherwise unknown until --target names it.
  void take_inputs_as_targets() {
    for (const std::string& head : trained_.data.target_names()) {
      const Role known = role_of(training_, kTarget, head);
      const auto is_target = [&](const std::string& input) {
        return known && !known.column && trained_files(input) == files_of(training_, known) &&
               role_of(training_, kInput, input).names == known.names;
      };
      if (const auto input = std::ranges::find_if(inputs_, is_target); input != inputs_.end()) {
        const Names& keys = role_of(source_, kInput, *input).names;
        role_of(source_, kTarget, head) = {keys.empty() ? known.names : keys, given_files(*input)};
      }
    }
    std::erase_if(source_.targets, [](const NamedRole& target) { return !target.role; });
  }

  // A word is a file, a folder of masks, or else a column or key of the input.
  void set(size_t role, const WordsByName& given) {
    const auto is_images = [&](const auto& input) { return std::ranges::any_of(given_files(input), is_image_path); };
    const bool are_matched_by_name = trained_.job.schema.format > 1 && std::ranges::any_of(inputs_, is_images);
    for (const auto& [name, words] : given) {
      if (words.size() > 1) refuse("--{} is given twice{}", kRoleNames[role], name.empty() ? "" : " for " + name);
      const std::string& input = role == kLength && !name.empty() ? name : inputs_[0];
      std::error_code ignored;
      if (are_matched_by_name && fs::is_directory(words[0], ignored)) {
        role_of(source_, role, name) = {.files = {words[0]}};
        continue;
      }
      role_of(source_, role, name) =
          fs::is_regular_file(words[0], ignored)
              ? trained_.data.role_in(words[0], role_of(training_, role, name).names, are_matched_by_name)
              : Role{words, source_.files.empty() ? given_files(input) : Paths{}};
    }
  }

  const TrainedModel& trained_;
  Names inputs_;
  Source training_, source_;
};

}  // namespace

Source source_of(const TrainedModel& trained, const Arguments& arguments, const std::vector<std::string>& inputs) {
  return GivenSource(trained, arguments, inputs).source();
}

std::vector<Source> sources_to_score(const TrainedModel& trained, const Arguments& arguments) {
  const auto& inputs = arguments.inputs;
  if (arguments.labels.empty()) return {source_of(trained, arguments, inputs)};
  if (arguments.labels.size() != inputs.size()) refuse("give one --label for each --input, or none");
  if (const Names heads = trained.data.target_names(); heads.size() > 1)
    refuse("--label is for a model with one target, but this one has {}; give each a --target", listed(heads));
  std::vector<Source> sources;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Source& source = sources.emplace_back(source_of(trained, arguments, {inputs[i]}));
    source.target = {};
    source.targets.clear();
    source.label = arguments.labels[i];
  }
  return sources;
}

bool names_roles(const Arguments& arguments) {
  return !arguments.keys.empty() || !arguments.labels.empty() || !arguments.targets.empty() ||
         !arguments.example_weights.empty() || !arguments.lengths.empty();
}

}  // namespace lockstep
