// What a run made in C++ keeps in place of a job file: its model and loss as graphs, and what it knows of its data.
#pragma once

#include <filesystem>
#include <string>

#include "kernels/system/files.hpp"
#include "runtime/job/job.hpp"

namespace lockstep {

struct SavedModel {
  // Without data, weights or vocabulary. Its model and its losses replay the saved graphs, in evaluation only. One that
  // could not be saved says why when it is traced.
  Job job;
  Shape example_shape;  // of an input without a name; the schema has those of the others
  std::string tokens;   // for a text: bytes or words
};

// Fills into the schema what a job made in C++ leaves to its training set, such as whether that has lengths or pixels.
Job completed(Job job);

// Notes that the commands can make this very model and loss from the job's text. Replacing either undoes that.
void mark_as_described(Job& job);

// Writes the job as JSON or, if it is so marked, removes the file. It never fails for what the model or the loss does.
void update_saved_model(const Job& job, const Destination& file);
// Refuses a damaged file, and one of a later version.
SavedModel read_saved_model(const std::filesystem::path& file);

}  // namespace lockstep
