#pragma once

#include <filesystem>
#include <memory>

#include "runtime/data/expressions/definitions.hpp"
#include "runtime/data/tables/row_parser.hpp"
#include "runtime/formats/archives/archive.hpp"

namespace lockstep {

// An archive with the job's definitions as further arrays. Each is worked out when it is first opened, once per host.
// An array with fewer axes than the others of an expression is repeated along their steps.
class DefinedArrays {
 public:
  DefinedArrays(const std::filesystem::path& file, const ReadOptions& options, bool is_format_1, HostStore& store);
  DefinedArrays(const DefinedArrays&) = delete;
  DefinedArrays& operator=(const DefinedArrays&) = delete;

  const Archive& archive() const { return *whole_; }
  const Archive& stored() const { return own_ ? *own_ : *whole_; }
  Names faults() const { return definitions_.faults(); }
  // Refuses the name of a definition that this file cannot give.
  void check(const std::string& name) const;
  // The keys of the file's own arrays that it is worked out from; for any other, `key` itself.
  Names sources_of(const std::string& key) const;
  // As Definitions::barred, by keys.
  Names barred(const Names& labels, const Names& lengths, bool sees_only_past) const;
  // By the selection. Empty if there is none that this file can give.
  std::vector<Fate> fates() const;

 private:
  size_t find_operand(const ColumnExpression::Variable& variable) const;
  size_t column_of(const std::string& key) const;
  const std::string& key_of(size_t column) const;
  Shape shape_of(size_t column) const;
  Array open(size_t column) const;

  HostStore& store_;
  std::unique_ptr<Archive> whole_, own_;  // with and without the definitions; the latter only if there are any
  Definitions definitions_;
};

}  // namespace lockstep
