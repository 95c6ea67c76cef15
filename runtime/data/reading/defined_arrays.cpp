#include "runtime/data/reading/defined_arrays.hpp"

#include <algorithm>
#include <iterator>

#include "kernels/core/error.hpp"
#include "runtime/formats/archives/file_formats.hpp"
#include "runtime/formats/bytes/pipeline.hpp"

namespace lockstep {
namespace {

constexpr Encoding kFloat64{Encoding::Kind::floating, sizeof(double)};

std::vector<double> values_of(const Array& array, const ColumnExpression::Variable& variable, int64_t first,
                              int64_t count) {
  std::vector<double> values(count * array.example_elements());
  if (!variable.text) array.read(first, std::span(values));
  for (int64_t i = 0; i < count && variable.text; ++i) values[i] = array.text(first + i) == *variable.text ? 1 : 0;
  return values;
}

void evaluate(const ColumnExpression& expression, const std::vector<Array>& operands, const Shape& shape,
              const HostStore::Append& append) {
  const int64_t elements = element_count(std::span(shape).subspan(1));
  const auto work_out = [&](int64_t first, int64_t count, std::vector<double>& results) {
    std::vector<std::vector<double>> values;
    std::vector<int64_t> repeats;
    std::vector<double> current(operands.size());
    std::vector<double*> addresses;
    for (size_t i = 0; i < operands.size(); ++i) {
      values.push_back(values_of(operands[i], expression.variables()[i], first, count));
      repeats.push_back(elements / operands[i].example_elements());
      addresses.push_back(&current[i]);
    }
    const ColumnExpression::Evaluator evaluator(expression, addresses);
    results.resize(count * elements);
    for (int64_t at = 0; at < count * elements; ++at) {
      for (size_t i = 0; i < operands.size(); ++i) current[i] = values[i][repeats[i] == 1 ? at : at / repeats[i]];
      results[at] = evaluator();
    }
  };
  if (elements == 0) return;
  for_each_chunk<std::vector<double>>(
      0, shape[0], ceil_div<int64_t>(1 << 17, elements), work_out,
      [&](int64_t /*count*/, const std::vector<double>& results) { append(std::as_bytes(std::span(results))); });
}

// Whether an array of `part` can be repeated to fill `whole`. Axes of 1 at its end do not count.
bool leads(Shape part, const Shape& whole) {
  while (part.size() > 1 && part.back() == 1) part.pop_back();
  return part.size() <= whole.size() && std::equal(part.begin(), part.end(), whole.begin());
}

}  // namespace

DefinedArrays::DefinedArrays(const std::filesystem::path& file, const ReadOptions& options, bool is_format_1,
                             HostStore& store)
    : store_(store), whole_(open_archive(file, store, is_format_1)) {
  if (options.definitions.empty() && !options.selection) return;
  own_ = open_archive(file, store, is_format_1);
  const size_t first = own_->entries().size();
  definitions_ = Definitions(options, first, [&](const ColumnExpression::Variable& one) { return find_operand(one); });
  for (size_t column = first; column < definitions_.end(); ++column) {
    if (!definitions_.fault(column).empty()) continue;
    whole_->add(ArchiveEntry::of(key_of(column), shape_of(column), {.encoding = kFloat64}),
                [this, column] { return open(column); });
  }
}

size_t DefinedArrays::find_operand(const ColumnExpression::Variable& variable) const {
  const std::string& name = variable.name;
  const ArchiveEntry& entry = own_->at(own_->expand(name)[0]);
  if (entry.key != name && entry.is_within(name))
    refuse("{} has several arrays in {}; write one as `{}`, with the backticks", own_->name(), shown(name), entry.key);
  own_->check_readable(entry.key);
  if (variable.text && entry.shape().size() != 1)
    refuse("{} cannot be compared with text, since it has not one value for each example", shown(name));
  if (!variable.text && entry.field.encoding.is_text())
    refuse("{} holds text, which can only be compared, as in NAME == \"TEXT\"", shown(name));
  return std::ranges::find(own_->all_keys(), entry.key) - own_->all_keys().begin();
}

size_t DefinedArrays::column_of(const std::string& key) const {
  const Names& keys = own_->all_keys();
  return definitions_.find(key).value_or(std::ranges::find(keys, key) - keys.begin());
}

const std::string& DefinedArrays::key_of(size_t column) const {
  return definitions_.is_defined(column) ? definitions_.name(column) : own_->all_keys()[column];
}

Shape DefinedArrays::shape_of(size_t column) const {
  if (!definitions_.is_defined(column)) return own_->entries()[column].shape();
  const std::vector<size_t>& operands = definitions_.operands(column);
  if (operands.empty()) return {own_->keys().empty() ? 0 : own_->at(own_->keys()[0]).shape()[0]};
  std::vector<Shape> shapes;
  std::ranges::transform(operands, std::back_inserter(shapes), [&](size_t operand) { return shape_of(operand); });
  const auto largest = std::ranges::max_element(shapes, {}, [](const Shape& shape) { return element_count(shape); });
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (leads(shapes[i], *largest)) continue;
    const std::string problem = fmt::format("in {}, {} has shape {} and {} has {}, which do not match", own_->name(),
                                            shown(key_of(operands[i])), to_text(shapes[i]),
                                            shown(key_of(operands[largest - shapes.begin()])), to_text(*largest));
    refuse("{}", fault_in(definitions_.expression(column).definition(), problem));
  }
  return *largest;
}

Array DefinedArrays::open(size_t column) const {
  Names keys;  // opened together, since they may be fields of the same records
  for (const size_t operand : definitions_.operands(column)) {
    if (!definitions_.is_defined(operand) && std::ranges::count(keys, key_of(operand)) == 0)
      keys.push_back(key_of(operand));
  }
  const std::vector<Array> arrays = own_->open_all(keys);
  std::vector<Array> operands;
  for (const size_t operand : definitions_.operands(column)) {
    operands.push_back(definitions_.is_defined(operand)
                           ? open(operand)
                           : arrays[std::ranges::find(keys, key_of(operand)) - keys.begin()]);
  }
  const Shape shape = shape_of(column);
  const std::string name = fmt::format("{} (array {})", own_->name(), key_of(column));
  const HostStore::Blob blob = store_.fetch(
      own_->name() + '\0' + definitions_.recipe({column}), name,
      [&](const HostStore::Append& append) { evaluate(definitions_.expression(column), operands, shape, append); });
  return {name, {kFloat64, shape}, blob.data, sizeof(double)};
}

void DefinedArrays::check(const std::string& name) const {
  if (const auto column = definitions_.find(name)) definitions_.checked(*column);
}

Names DefinedArrays::sources_of(const std::string& key) const {
  if (!definitions_.find(key)) return {key};
  Names keys;
  for (const size_t column : definitions_.with_sources({column_of(key)})) {
    if (!definitions_.is_defined(column)) keys.push_back(key_of(column));
  }
  return keys;
}

Names DefinedArrays::barred(const Names& labels, const Names& lengths, bool sees_only_past) const {
  if (!own_) return {};
  const auto columns_of = [&](const Names& keys) {
    Definitions::Columns columns;
    for (const std::string& key : keys) columns.insert(column_of(key));
    return columns;
  };
  Names keys;
  for (const size_t column : definitions_.barred(columns_of(labels), columns_of(lengths), sees_only_past)) {
    if (whole_->has(key_of(column))) keys.push_back(key_of(column));
  }
  return keys;
}

std::vector<Fate> DefinedArrays::fates() const {
  const std::optional<size_t> column = definitions_.selection();
  if (!column) return {};
  const Shape shape = shape_of(*column);
  if (element_count(shape) != shape[0]) {
    const std::string problem = fmt::format(
        "in {} it has shape {}, but it must have one value for each example; to leave out steps, define a mask and "
        "give it as `valid`",
        own_->name(), to_text(shape));
    refuse("{}", fault_in(definitions_.expression(*column).definition(), problem));
  }
  std::vector<double> values(shape[0]);
  if (!values.empty()) open(*column).read(0, std::span(values));
  std::vector<Fate> fates(values.size());
  std::ranges::transform(values, fates.begin(),
                         [](double value) { return is_true(value) ? Fate::kept : Fate::unselected; });
  return fates;
}

}  // namespace lockstep
