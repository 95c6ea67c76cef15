#pragma once

#include "runtime/data/schema/source.hpp"
#include "runtime/formats/arrays/row_writer.hpp"
#include "runtime/formats/bytes/host_store.hpp"

namespace lockstep {

// The files that a path or a glob stands for, in sorted order.
Paths matches_of(const std::filesystem::path& pattern);

// Opens sets of any format. The first one is the training set: it fixes the features and the classes, and later
// sets are matched to them.
class DataReader {
 public:
  // `store` must outlive the reader, but not its sets. With the `schema` of a run, every set is a later one.
  explicit DataReader(HostStore& store, ReadOptions options = {}, Schema schema = {})
      : store_(store), options_(std::move(options)), schema_(std::move(schema)) {}

  // Lets the next set fix the classes, though the schema is that of a run.
  void expect_new_classes() { finds_classes_ = true; }
  DataSet read(const std::vector<Source>& sources);
  // The exact text of `columns` in the input's files, row by row.
  KeptColumns keep(Source source, const Names& columns) const;

  const Schema& schema() const { return schema_; }
  // What was left out or filled in, for the user to see.
  const Names& notes() const { return notes_; }
  const Paths& files_read() const { return files_; }

 private:
  using InputFiles = std::vector<std::vector<ColumnPtr>>;  // for each source, a column for each file

  // Sources without names. Fills `input_files` if that is empty. Else reads only targets and weights, for those.
  DataSet read_part(const std::vector<Source>& sources, Schema& schema, ReadOptions& options, InputFiles& input_files);
  DataSet read_named(const std::vector<Source>& sources);
  DataSet read_input(const std::vector<Source>& sources, const std::string& name, InputFiles& input_files);
  DataSet read_head(const std::vector<Source>& sources, const std::string& name, InputFiles& input_files);

  HostStore& store_;
  ReadOptions options_;
  Schema schema_;
  Names notes_;
  Paths files_;
  bool finds_classes_ = false;
};

}  // namespace lockstep
