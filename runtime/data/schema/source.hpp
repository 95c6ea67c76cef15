// Where a set's examples are, and what training fixes about them.
#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/data/image_files/image_options.hpp"
#include "runtime/data/schema/standardization.hpp"
#include "runtime/formats/tables/table_layout.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {

using Paths = std::vector<std::filesystem::path>;  // each may be a glob

struct Role {
  Names names{};       // columns of a table, or keys of .npz and HDF5; by default all that no other role takes
  Paths files{};       // by default the source's
  ColumnPtr column{};  // in place of files

  explicit operator bool() const { return !names.empty() || !files.empty() || column; }
};

struct NamedRole {
  std::string name;  // of an input or a head
  Role role;
};

// Examples whose roles match row for row. A set is one or more of these.
struct Source {
  Paths files{};
  Role input{}, target{}, weight{}, length{};
  std::optional<std::string> label{};  // the target of them all
  Names ignore{};
  bool has_class_folders = true;  // whether, without a target or a label, a folder's folders name its images' classes
  std::vector<NamedRole> inputs{}, lengths{};   // in place of `input` and `length`
  std::vector<NamedRole> targets{}, weights{};  // in place of `target`; a head's weight goes before `weight`
  Names spoken_for{};  // columns or arrays of other parts, which the input does not take by default
  Role fold{};         // one column or array, by default of the input's files

  bool has_names() const { return !inputs.empty() || !targets.empty(); }
  // All roles, with and without a name; or only those of the inputs.
  std::vector<Role*> roles();
  std::vector<Role*> input_roles();
};

// In the order of kRoleColumns.
inline constexpr std::array kRoles{&Source::input, &Source::target, &Source::weight, &Source::length, &Source::fold};
constexpr size_t kInput = 0, kTarget = 1, kWeight = 2, kLength = 3, kFold = 4;
// The kModelRoles with names.
inline constexpr std::array kNamedRoles{&Source::inputs, &Source::targets, &Source::weights, &Source::lengths};

// What to do with a table's cell that is empty or holds no number.
struct Missing {
  // Only an input is filled. With `mean`, an example without a target or a weight is dropped.
  enum class Action { error, drop, fill, mean };
  Action action = Action::error;
  double fill = 0;

  bool drops_unlabelled() const { return action == Action::drop || action == Action::mean; }
};

// A feature that holds one of a few values. The model gets a 0 or 1 for each of them in its place.
struct Category {
  std::string feature;
  Names values{};  // empty until the training set has been read

  bool operator==(const Category&) const = default;
};

// Where an array of images has its channels.
enum class ImageLayout { unknown, channels_first, channels_last };

// The numbers that images are stored as.
enum class Levels {
  unknown,
  bits,       // 0 and 1
  fractions,  // from about 0 to 1
  bytes,      // from 0 to 255
  words,      // from 0 to 65,535
  other,
};

// A column or an array that is worked out from others.
struct Definition {
  std::string name{}, expression{};
  std::string place{};  // in the job file, for messages
};

// How a long table is cut into sequences.
struct Windowing {
  int steps = 0;                      // rows in an example; 0 leaves each row an example of its own
  std::vector<int> ahead{};           // how many rows after its last one each target lies
  std::string by{};                   // the column that tells several series apart
  std::optional<std::string> time{};  // the column that orders rows; empty for the file's order; by default guessed

  explicit operator bool() const { return steps > 0; }
};

struct ReadOptions {
  Dialect dialect{};
  Missing missing{};
  Names categories{};                            // by default, the columns that hold only text
  int ignored_class = -100;                      // a label that stays this number, whatever the classes are
  std::map<std::string, int> ignored_by_head{};  // in its place
  ImageOptions images{};
  ImageLayout layout = ImageLayout::unknown;  // by default, as the shape suggests
  bool checks_pixels = true;  // whether the values of later images decide how they are scaled, or get them refused
  std::vector<Definition> definitions{};  // each may use those before it
  std::optional<Definition> selection{};  // without a name; rows where it is false are left out
  Windowing window{};
  bool keeps_all_rows = false;  // as predictions need it: neither `selection` nor `missing` drops any
};

// The format of new run folders. A run keeps the one that it began with, and reads its files by that format's rules.
constexpr int kRunFormat = 2;

// What the training data fixes for all data that the model will meet. The run keeps it.
// Each named input and each named head has a schema of its own, which holds what concerns it.
struct Schema {
  int format = kRunFormat;
  int examples = 0;  // before any were held out; 0 until the training set has been read
  Names columns{};   // all those of the first table
  bool has_header = false;
  std::vector<Category> categories{};
  std::vector<double> means{};  // that fill gaps, unless `scaling` has them
  Names features{}, classes{};
  Names dates{};  // the features that the first table gave as such
  Standardization scaling{}, target_scaling{};
  double mean_weight = 0;                         // of the training set's absolute weights; 0 if it is not known
  std::optional<unsigned> split_seed{};           // by which sets were held out
  std::string valid_checksum{}, test_checksum{};  // of those that were
  bool is_inherited = false;                      // from the run that train.init names, or beside published weights
  bool has_lengths = false;
  bool has_pixels = false;                    // whether the input's levels are scaled to 0 to 1
  bool has_pixel_targets = false;             // whether targets are levels up to 255, which the model knows scaled
  Levels levels = Levels::unknown;            // of the training images
  ImageLayout layout = ImageLayout::unknown;  // of those, and so of predicted images; unknown until they are read
  Names case_twins{};                         // the first file's arrays whose names differ only in letter case
  ReadOptions read_with{};  // of the reader that found all this, for a run that has no job file to say so

  std::vector<Schema> inputs{}, heads{};
  std::string name{};  // of one of those
  Shape shape{};       // of a named input's examples

  // That part, or this schema if there are none. Refuses a name that training did not have.
  const Schema& of_input(const std::string& input) const;
  const Schema& of_head(const std::string& head) const;
  Schema& of_input(const std::string& input);
  Schema& of_head(const std::string& head);
  // Leaves exactly those parts. Each keeps what it knows. The empty name has no part.
  void name_parts(const Names& input_names, const Names& head_names);
};

}  // namespace lockstep
