// The guesses about a data file, before its set is read.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "launch/job/starter/profile.hpp"
#include "runtime/formats/bytes/host_store.hpp"

namespace lockstep {

struct Draft {
  Source source;
  int64_t rows = 0;                 // with those that lack a target
  std::optional<Profile> target{};  // if it is one value per example
  bool hides_its_labels = false;    // whether the reader would take the target's text for faulty numbers
  std::optional<bool> header{};     // if the job must say so
  Names categories{};
  Names guesses{};  // a sentence each
};

// `target` is a column, a key or a file. An empty one is guessed.
Draft draft_for_table(const std::filesystem::path& file, const std::string& target);
Draft draft_for_archive(const std::filesystem::path& file, const std::string& target, HostStore& store);
Draft draft_for_array(const std::filesystem::path& file, const std::string& target);

}  // namespace lockstep
