#pragma once

#include "runtime/data/schema/source.hpp"
#include "runtime/formats/arrays/row_writer.hpp"
#include "runtime/formats/bytes/host_store.hpp"

namespace lockstep {

// The files that a path or a glob stands for, in sorted order.
Paths matches_of(const std::filesystem::path& pattern);

struct OpenPart;
struct Opening;

// Opens sets of any format. The first one is the training set: it fixes the features and the classes, and later
// sets are matched to them.
class DataReader {
 public:
  // `store` must outlive the reader, but not its sets. With the `schema` of a run, every set is a later one.
  explicit DataReader(HostStore& store, ReadOptions options = {}, Schema schema = {});

  // Lets the next set fix the classes, though the schema is that of a run.
  void expect_new_classes() { finds_classes_ = true; }
  DataSet read(const std::vector<Source>& sources);
  // The exact text of `columns` in that input's files, for each example of the last set. That of a window is its last
  // row's.
  KeptColumns keep(Source source, const std::string& input, const Names& columns) const;

  const Schema& schema() const { return schema_; }
  // What was left out or filled in, for the user to see.
  const Names& notes() const { return notes_; }
  const Paths& files_read() const { return files_; }

 private:
  using InputFiles = std::vector<std::vector<ColumnPtr>>;  // for each source, a column for each file

  // One part of each source. Fills `input_files` if that is empty. Else reads only targets and weights, for those.
  DataSet read_part(std::vector<OpenPart>& sources, Schema& schema, ReadOptions& options, InputFiles& input_files);
  // Opens `parts`, which has those of each source. Returns them part by part, without sources that have no rows left.
  std::vector<std::vector<OpenPart>> open(std::vector<std::vector<OpenPart>> parts, Opening& opening);
  DataSet read_unnamed(const std::vector<Source>& sources, Opening& opening);
  DataSet read_named(const std::vector<Source>& sources, Opening& opening);
  // From an example for each row to the set as the model gets it.
  DataSet arranged(DataSet set, const Opening& opening);

  HostStore& store_;
  ReadOptions options_;
  Schema schema_;
  Names notes_;
  Paths files_;
  std::vector<int> file_rows_;  // of the last set's examples, counted through its files; empty if each row is one
  bool finds_classes_ = false;
};

}  // namespace lockstep
