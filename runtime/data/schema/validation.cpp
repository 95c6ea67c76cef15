#include "runtime/data/schema/validation.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/core/error.hpp"
#include "kernels/system/work.hpp"
#include "runtime/data/image_files/mask_files.hpp"
#include "runtime/formats/bytes/pipeline.hpp"

namespace lockstep {
namespace {

constexpr size_t kVastSampleBytes = size_t{64} << 20U;

Shape coordinates(const Column& column, int64_t example, int64_t element) {
  Shape index = column.format().shape;
  for (size_t axis = index.size() - 1; axis > 0; --axis) element /= std::exchange(index[axis], element % index[axis]);
  index[0] = example;
  return index;
}

int64_t chunk_examples(const Column& column) { return std::max(1, (1 << 16) / column.example_elements()); }

// Adds the chunk that starts at example `first`, but none from `end` on.
void add_chunk(Checksum& checksum, const Column& column, int64_t first, int64_t end) {
  const int64_t count = std::min(chunk_examples(column), end - first);
  std::vector<std::byte> bytes(count * column.example_bytes());
  column.read(first, count, bytes.data());
  checksum.add(bytes);
  note_work();
}

// Of part `part` of evenly spread chunks, which together have about `most_bytes`.
Checksum spread_checksum(const Column& column, size_t most_bytes, int part, int parts) {
  const auto spread = static_cast<int64_t>(ceil_div(column.examples() * column.example_bytes(), most_bytes));
  const int64_t stride = spread * chunk_examples(column);
  const auto chunks = ceil_div<int64_t>(column.examples(), stride);
  Checksum checksum;
  for (int64_t chunk = chunks * part / parts; chunk < chunks * (part + 1) / parts; ++chunk)
    add_chunk(checksum, column, chunk * stride, column.examples());
  return checksum;
}

}  // namespace

ValueRule ValueRule::index_below(int bound, const std::string& what) {
  return {fmt::format("a whole number from 0 to {}, {}", bound - 1, what), 0, static_cast<float>(bound - 1), true};
}

void check_structure(const DataSet& set) {
  std::vector<ColumnPtr> columns = set.columns();
  if (set.fold) columns.push_back(set.fold);
  for (const ColumnPtr& column : columns) {
    if (column->examples() != set.examples()) {
      refuse("{} has {} examples, but {} has {}; a set's files must match row for row", set.name(), set.examples(),
             column->name(), column->examples());
    }
  }
  for (const auto& [role, column] : set.roles()) {
    if (column && role.starts_with("length") && column->example_elements() != 1) {
      refuse("{} has shape {}, but a length is one number per example", column->name(),
             to_text(column->format().shape));
    }
  }
}

void check_examples(const Column& column, const ValueRule& rule, int64_t first, std::span<const float> values,
                    std::span<const float> lengths) {
  const auto is_bad = [&](float value) {
    return (!(value >= rule.least && value <= rule.greatest) || (rule.whole && value != std::floor(value))) &&
           value != rule.exempt;
  };
  const int64_t elements = column.example_elements();
  for (int64_t i = 0; i * elements < std::ssize(values); ++i) {
    const int64_t valid =
        lengths.empty() ? elements : elements / column.format().shape[1] * static_cast<int64_t>(lengths[i]);
    const std::span example(&values[i * elements], valid);
    if (const auto bad = std::ranges::find_if(example, is_bad); bad != example.end()) {
      const Column::Origin origin = column.origin(first + i);
      const MaskFiles* masks = as_mask_files(origin);
      refuse("{}: the value at index {} is {}, but it must be {}; mend or remove that example",
             masks != nullptr ? masks->path_of(origin.example).string() : origin.column->name(),
             to_text(coordinates(column, origin.example, bad - example.begin())),
             std::isnan(*bad) ? "NaN" : fmt::format("{}", *bad), rule.expected);
    }
  }
}

Checksum check_values(const Column& column, const ValueRule& rule, const Column* lengths, int part, int parts) {
  if (holds_image_files(column)) {
    check_image_files(column, part, parts, false);
    return checksum_of_image_files(column, part, parts);
  }
  if (const int bound = column.format().index_bound; bound > 0 && rule.greatest < static_cast<float>(bound - 1))
    refuse("{} may hold values up to {}, but each must be {}", column.name(), bound - 1, rule.expected);
  if (column.is_vast()) return spread_checksum(column, kVastSampleBytes, part, parts);
  const bool any_byte_fits = !rule.whole && rule.least <= 0 && rule.greatest >= 255 * column.format().scale;
  const int64_t end = int64_t{column.examples()} * (part + 1) / parts;
  const bool is_ragged = rule.per_step && lengths != nullptr;
  const auto check_chunk = [&](int64_t first, int64_t count, Checksum& checksum) {
    checksum = {};
    if (column.format().type == DType::u8 && any_byte_fits) return add_chunk(checksum, column, first, end);
    const std::vector<float> values = column.values(first, count);
    checksum.add(values);
    const std::vector<float> steps = is_ragged ? lengths->values(first, count) : std::vector<float>{};
    check_examples(column, rule, first, values, steps);
  };
  Checksum checksum;
  for_each_chunk<Checksum>(int64_t{column.examples()} * part / parts, end, chunk_examples(column), check_chunk,
                           [&](int64_t /*count*/, const Checksum& next) { checksum.append(next); });
  return checksum;
}

Checksum sample_checksum(const Column& column) {
  if (holds_image_files(column)) return checksum_of_image_files(column, 0, 1);
  return spread_checksum(column, column.is_vast() ? kVastSampleBytes : size_t{256} << 20U, 0, 1);
}

}  // namespace lockstep
