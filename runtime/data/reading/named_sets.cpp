// Reads a set with named inputs or targets, one part after the other, from files that are opened for all.
#include <algorithm>

#include "kernels/core/error.hpp"
#include "runtime/data/labels/categories.hpp"
#include "runtime/data/reading/data_reader.hpp"
#include "runtime/data/reading/open_sources.hpp"
#include "runtime/data/reading/pieces.hpp"
#include "runtime/data/schema/validation.hpp"

namespace lockstep {
namespace {

Role role_named(const std::vector<NamedRole>& roles, const std::string& name, const Role& fallback) {
  const NamedRole* found = find_part(roles, name);
  return found != nullptr ? found->role : fallback;
}

Names sorted(Names names) {
  std::ranges::sort(names);
  return names;
}

void check_name_the_same(const std::vector<Source>& sources) {
  for (const auto roles : {&Source::inputs, &Source::targets}) {
    const Names first = sorted(names_of_parts(sources[0].*roles));
    for (const Source& source : sources) {
      if (const Names names = sorted(names_of_parts(source.*roles)); names != first)
        refuse("one part of a set names {} and another {}; give all the same names", listed(first), listed(names));
    }
  }
}

// Inputs that share their lengths can be joined step by step at no cost.
void share_equal_lengths(DataSet& set) {
  const auto values_of = [](const ColumnPtr& length) { return length->values(0, length->examples()); };
  for (NamedInput& input : set.inputs) {
    const auto is_equal = [&](const NamedInput& other) {
      return other.length && (other.length == input.length || values_of(other.length) == values_of(input.length));
    };
    if (input.length) input.length = std::ranges::find_if(set.inputs, is_equal)->length;
  }
}

Source source_of_head(const Source& source, const std::string& name) {
  return {.files = source.files,
          .target = role_named(source.targets, name, source.target),
          .weight = role_named(source.weights, name, source.weight),
          .label = source.label};
}

void check_has_inputs(const Source& source, const Schema& schema) {
  const Names given = names_of_parts(source.inputs);
  for (const std::string& name : given) {
    if (!name.empty() && find_part(schema.inputs, name) == nullptr)
      refuse("training had no input {}; name the inputs as the training set does", shown(name));
  }
  for (const std::string& name : names_of_parts(schema.inputs)) {
    if (!has(given, name) && (schema.inputs.size() > 1 || !source.inputs.empty()))
      refuse("the set lacks the input {}, which training had; give it under `inputs`", shown(name));
  }
}

}  // namespace

Source source_of_input(const Source& source, const std::string& name) {
  Source part{.files = source.files,
              .input = role_named(source.inputs, name, source.input),
              .length = role_named(source.lengths, name, source.inputs.size() > 1 ? Role{} : source.length),
              .ignore = source.ignore,
              .has_class_folders = false};
  Source rest = source;
  rest.input = {};
  rest.inputs.clear();
  rest.length = {};
  std::erase_if(rest.lengths, [&](const NamedRole& length) { return length.name == name; });
  const auto files_of = [&](const Role& role) { return role.files.empty() ? source.files : role.files; };
  for (const Role* other : rest.roles()) {
    if (files_of(*other) == files_of(part.input)) std::ranges::copy(other->names, std::back_inserter(part.spoken_for));
  }
  return part;
}

DataSet DataReader::read_named(const std::vector<Source>& sources, Opening& opening) {
  check_name_the_same(sources);
  const Source& first = sources[0];
  const bool is_first = schema_.examples == 0;
  if (is_first) schema_.name_parts(names_of_parts(first.inputs), names_of_parts(first.targets));
  check_has_inputs(first, schema_);
  const Names inputs = names_of_parts(schema_.inputs);
  const Names heads = first.targets.empty() && !first.target && !first.label ? Names{} : names_of_parts(first.targets);

  for (const std::string& name : inputs) declare_categories(options_.categories, schema_.of_input(name));
  std::vector<std::vector<OpenPart>> by_source;
  for (const Source& source : sources) {
    std::vector<OpenPart>& parts = by_source.emplace_back();
    for (const std::string& name : inputs) {
      Source part = source_of_input(source, name);
      if (parts.empty()) part.fold = source.fold;
      parts.push_back({with_files_listed(part), &schema_.of_input(name)});
    }
    for (const std::string& name : heads)
      parts.push_back({with_files_listed(source_of_head(source, name), false), &schema_.of_head(name)});
  }
  std::vector<std::vector<OpenPart>> parts = open(std::move(by_source), opening);
  auto next = parts.begin();

  DataSet set;
  InputFiles guide_files;  // of the input that labels and masks are matched to: the first image, or else the first
  Schema guide;
  for (const std::string& name : inputs) {
    Schema& schema = schema_.of_input(name);
    ReadOptions own = options_;
    own.images.trained = schema.shape;
    InputFiles input_files;
    const DataSet part = read_part(*next++, schema, name.empty() ? options_ : own, input_files);
    if (!name.empty()) set.inputs.push_back({name, nullptr});
    set.set_input(name, part);
    if (part.fold) set.fold = part.fold;
    const auto is_image = [](const InputFiles& files) { return files[0][0]->format().shape.size() == 4; };
    if (!guide_files.empty() && (is_image(guide_files) || !is_image(input_files))) continue;
    guide_files = std::move(input_files);
    guide = schema;
  }
  check_categories_are_taken(options_.categories, schema_);
  check_structure(set);
  share_equal_lengths(set);

  for (const std::string& name : heads) {
    Schema& schema = schema_.of_head(name);
    if (schema.layout == ImageLayout::unknown)
      std::tie(schema.layout, schema.levels, schema.has_pixels) =
          std::tie(guide.layout, guide.levels, guide.has_pixels);
    ReadOptions own = options_;
    if (own.ignored_by_head.contains(name)) own.ignored_class = own.ignored_by_head.at(name);
    const DataSet part = read_part(*next++, schema, own, guide_files);
    if (!name.empty()) set.targets.push_back({name, nullptr});
    // Heads share one column of the set's weights.
    const auto has_own_weight = [&](const Source& source) { return find_part(source.weights, name) != nullptr; };
    const bool shares_weight = std::ranges::none_of(sources, has_own_weight);
    if (shares_weight && !set.weight) set.weight = part.weight;
    set.set_head(name, {.target = part.target, .weight = shares_weight ? set.weight : part.weight});
  }
  if (is_first) schema_.read_with = options_;
  return set;
}

}  // namespace lockstep
