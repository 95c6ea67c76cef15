#include <algorithm>
#include <cmath>

#include "kernels/core/error.hpp"
#include "launch/job/sections/read_images.hpp"
#include "launch/job/sections/read_rows.hpp"
#include "launch/job/sections/readers.hpp"
#include "runtime/formats/words/numbers.hpp"

namespace lockstep {
namespace {

Names read_names(const Entry& entry) {
  Names names;
  for (const Entry& item : entry.one_or_more()) names.push_back(item.text());
  return names;
}

ColumnPtr read_random(const Entry& entry, unsigned seed) {
  Distribution distribution{};
  Shape shape;
  int bound = 0;
  entry.section([&](Section& keys) {
    distribution = static_cast<Distribution>(keys.required("random").one_of({"normal", "uniform", "integers"}));
    shape = read_shape(keys.required("shape"));
    if (distribution == Distribution::integers)
      bound = static_cast<int>(keys.required("below").whole({1, kLargestWholeNumber}));
  });
  return random_array(shape, distribution, bound, seed);
}

void read_classes(const Entry& entry, DataKeys& data) {
  const Names heads = data.target_names();
  if (entry.is_map() && !heads[0].empty()) {
    for (const auto& [head, classes] : entry.named())
      data.classes_by_head[heads[head.one_of(heads)]] = read_names(classes);
  } else if (heads.size() > 1) {
    entry.refuse(fmt::format("say whose classes these are, as in {{{}: [...]}}", heads[0]));
  } else {
    (heads[0].empty() ? data.classes : data.classes_by_head[heads[0]]) = read_names(entry);
  }
}

void read_folds(const Entry& entry, Section& others, DataKeys& data) {
  if (data.is_corpus()) entry.refuse("a corpus cannot have folds, since its examples are cuts of one text");
  if (data.options.window)
    entry.refuse("folds cannot go with data.window, whose examples share rows; hold out the latest with data.valid");
  if (const auto test = others.find("test"))
    test->refuse("with folds, each row is a test row of one model; score another file with `lockstep eval --input`");
  entry.section([&](Section& keys) {
    data.folds.count = static_cast<int>(keys.required("count").whole({2, kMostFolds}));
    if (const auto by = keys.find("by")) data.folds.by = by->text();
    if (const auto only = keys.find("only"))
      data.folds.only = static_cast<int>(only->whole({0, data.folds.count - 1.0}));
  });
  for (DataKeys::Set* set : {&data.train, &data.valid}) {
    for (Source& source : std::get<DataKeys::Sources>(*set)) data.add_fold_role(source);
  }
}

class SetReader {
 public:
  explicit SetReader(const DataKeys& data) : data_(data) {}

  DataKeys::Set read_training(const Entry& entry) {
    if (is_tokens(entry)) return read_token_corpus(entry, nullptr);
    if (is_text(entry)) return read_text_keys(entry, nullptr);
    return read_sources(entry);
  }

  // `share` is set for a set that is held out.
  DataKeys::Set read_other(const std::optional<Entry>& entry, double& share) {
    if (!entry) return {};
    const bool is_scalar = entry->node().IsScalar();
    if (is_scalar && !std::isnan(parse_number(entry->text()))) {
      entry->number({0, 1, true, true});
      share = parse_number(entry->text());
      return {};
    }
    if (const auto* text = std::get_if<DataKeys::Text>(&data_.train)) return read_text_keys(*entry, text);
    if (const auto* tokens = std::get_if<TokenCorpus>(&data_.train)) return read_token_corpus(*entry, tokens);
    if (is_tokens(*entry)) entry->refuse("the training set is not a token file, so this set cannot be one");
    if (is_text(*entry)) entry->refuse("the training set is not a text, so this set cannot be one");
    return is_scalar ? DataKeys::Sources{data_.like_training(read_paths(*entry))} : read_sources(*entry);
  }

 private:
  static bool is_tokens(const Entry& entry) { return entry.is_map() && Section(entry).find("token_file"); }
  static bool is_text(const Entry& entry) { return entry.is_map() && Section(entry).find("text"); }

  // The training set fixes the others' defaults.
  static DataKeys::Text read_text_keys(const Entry& entry, const DataKeys::Text* train) {
    DataKeys::Text text;
    entry.section([&](Section& keys) {
      text.path = keys.required("text").file_path();
      const Entry tokens = keys.or_default("tokens", train != nullptr && train->words ? "words" : "bytes");
      text.words = tokens.one_of({"bytes", "words"}) == 1;
      if (train != nullptr && text.words != train->words) tokens.refuse("it must be the same as the training set's");
      const Entry steps =
          train != nullptr ? keys.or_default("steps", std::to_string(train->steps)) : keys.required("steps");
      text.steps = static_cast<int>(steps.whole({1, kLargestWholeNumber}));
    });
    return text;
  }

  DataKeys::Sources read_sources(const Entry& entry) {
    DataKeys::Sources sources;
    for (const Entry& item : entry.one_or_more()) {
      Source& source = sources.emplace_back();
      item.section([&](Section& keys) {
        if (const auto files = keys.find("file")) source.files = read_paths(*files);
        const auto folders = keys.find("folder");
        if (folders && (!source.files.empty() || keys.find("input")))
          folders->refuse("a folder of images is the input, so give no `file` or `input` beside it");
        if (folders) source.input.files = read_paths(*folders);
        if (const auto label = keys.find("label")) source.label = label->text();
        if (const auto ignore = keys.find("ignore")) source.ignore = read_names(*ignore);
        read_roles(keys, folders.has_value(), source);
      });
    }
    return sources;
  }

  void read_roles(Section& keys, bool has_folders, Source& source) {
    const bool has_file = !source.files.empty();
    for (size_t role = 0; role < kModelRoles; ++role) {
      const std::string key = kRoleNames[role];
      const auto named = keys.find(key + "s");
      if (named && role != kWeight && keys.find(key)) named->refuse(fmt::format("give either `{0}` or `{0}s`", key));
      if (named && has_folders && role == kInput) named->refuse("give the folder as one of these inputs");
      if (named) read_named_roles(*named, role, source);
      const bool is_needed = !has_folders && !named && (role == kInput ? !has_file : role == kTarget && !source.label);
      if (const auto given = is_needed ? keys.required(key) : keys.find(key))
        source.*kRoles[role] = read_role(*given, has_file);
    }
    if (const auto mask = keys.find("valid")) {
      if (source.length) mask->refuse("give either a mask of valid steps or lengths, not both");
      source.length = read_role(*mask, has_file);
    }
    if (source.length && source.inputs.size() > 1)
      keys.entry().refuse("with several inputs, give each one's lengths or mask under `lengths`, by its name");
    if (source.label && !source.targets.empty()) keys.required("label").refuse("give either `targets` or a `label`");
  }

  // Lengths belong to inputs, and weights to targets.
  void read_named_roles(const Entry& entry, size_t role, Source& source) {
    const bool is_attached = role == kWeight || role == kLength;
    const auto& owners = role == kWeight ? source.targets : source.inputs;
    if (!entry.is_map() || (is_attached && owners.empty()))
      entry.refuse(fmt::format("this key is for named inputs and targets; did you mean '{}'?", kRoleNames[role]));
    for (const auto& [name, value] : entry.named()) {
      if (is_attached && find_part(owners, name.text()) == nullptr)
        name.refuse(fmt::format("no {} has this name{}", role == kWeight ? "target" : "input",
                                suggestion(name.text(), names_of_parts(owners))));
      (source.*kNamedRoles[role]).push_back({name.text(), read_role(value, !source.files.empty())});
    }
  }

  // Beside a `file`, words are the names of its columns. Else they are paths.
  Role read_role(const Entry& entry, bool has_file) {
    const unsigned seed = roles_++;
    if (entry.is_map() && Section(entry).find("random")) return {.column = read_random(entry, seed)};
    if (has_file && !entry.is_map()) return {read_names(entry)};
    Role role;
    for (const Entry& item : entry.one_or_more()) {
      Role part;
      if (item.is_map()) {
        item.section([&](Section& keys) {
          part.files = read_paths(keys.required("file"));
          if (const auto key = keys.find("key")) part.names = read_names(*key);
        });
      } else {
        part.files = read_paths(item);
      }
      if (!role.files.empty() && part.names != role.names)
        item.refuse("the files of one role must have the same key; list them as separate parts of the set");
      role.names = part.names;
      std::ranges::copy(part.files, std::back_inserter(role.files));
    }
    return role;
  }

  const DataKeys& data_;
  unsigned roles_ = 0;  // seeds random data, so that no two columns are alike
};

}  // namespace

ReadOptions read_options(Section& keys, ReadOptions options) {
  if (const auto header = keys.find("header")) options.dialect.header = header->flag();
  if (const auto delimiter = keys.find("delimiter"))
    options.dialect.delimiter = ",;\t |"[delimiter->one_of({"comma", "semicolon", "tab", "space", "bar"})];
  if (const auto decimal = keys.find("decimal")) options.dialect.decimal = ".,"[decimal->one_of({"point", "comma"})];
  if (const auto missing = keys.find("missing"); missing && missing->is_map()) {
    missing->section([&](Section& inner) {
      options.missing = {Missing::Action::fill, inner.required("fill").number({-1e38, 1e38})};
    });
  } else if (missing) {
    options.missing.action = static_cast<Missing::Action>(missing->one_of({"error", "drop", "fill", "mean"}));
  }
  if (const auto categories = keys.find("categories")) options.categories = read_names(*categories);
  if (const auto check = keys.find("check_pixels")) options.checks_pixels = check->flag();
  if (const auto layout = keys.find("layout")) options.layout = read_layout(*layout);
  if (const auto images = keys.find("images")) options.images = read_image_options(*images);
  if (const auto shape = keys.find("shape")) options.images.trained = read_shape(*shape);
  read_rows(keys, options);
  return options;
}

Paths read_paths(const Entry& entry) {
  Paths paths;
  for (const Entry& item : entry.one_or_more()) paths.push_back(item.file_path());
  return paths;
}

Shape read_shape(const Entry& entry) {
  Shape shape;
  for (const Entry& size : entry.list()) shape.push_back(size.whole(kPositive));
  return shape;
}

DataKeys read_data(const Entry& entry) {
  DataKeys data;
  entry.section([&](Section& keys) {
    SetReader sets(data);
    data.train = sets.read_training(keys.required("train"));
    data.valid = sets.read_other(keys.find("valid"), data.preparation.valid_share);
    data.test = sets.read_other(keys.find("test"), data.preparation.test_share);
    keys.or_default("missing", "error");
    data.options = read_options(keys, {});
    for (const char* key : {"define", "select", "window"}) {
      if (data.is_corpus() && keys.find(key)) keys.required(key).refuse("this is for tables and arrays, not for text");
    }
    if (const auto folds = keys.find("folds")) read_folds(*folds, keys, data);
    if (const auto classes = keys.find("classes")) read_classes(*classes, data);
    if (const auto standardize = keys.find("standardize")) {
      if (standardize->is_map() && !data.input_names()[0].empty())
        standardize->refuse("named inputs each have their own scaling, so this must be true or false");
      if (standardize->is_map()) standardize->section([&](Section& inner) { data.scaling = read_scaling(inner); });
      data.standardize = standardize->is_map() || standardize->flag();
    }
    data.preparation.drop_negative_weights = keys.or_default("negative_weights", "keep").one_of({"keep", "drop"}) == 1;
    data.preparation.balance = keys.flag("balance", false);
    if (const auto augment = keys.find("augment")) data.augmentation = read_augmentation(*augment);
    keys.find("fitted");
  });
  return data;
}

}  // namespace lockstep
