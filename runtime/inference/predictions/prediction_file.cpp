#include "runtime/inference/predictions/prediction_file.hpp"

#include <algorithm>
#include <iterator>
#include <memory>

#include "runtime/data/image_files/image_files.hpp"
#include "runtime/data/images/image_folder.hpp"
#include "runtime/formats/bytes/watched_file.hpp"

namespace lockstep {
namespace {

KeptColumns side_by_side(const std::vector<KeptColumns>& parts) {
  KeptColumns all;
  for (const KeptColumns& part : parts) std::ranges::copy(part.names, std::back_inserter(all.names));
  all.next_row = [parts] {
    Names cells;
    for (const KeptColumns& part : parts) {
      if (part.next_row) std::ranges::move(part.next_row(), std::back_inserter(cells));
    }
    return cells;
  };
  return all;
}

KeptColumns with_file_names(const DataSet& set, const KeptColumns& kept) {
  Names images = set.input_names();
  std::erase_if(images, [&](const std::string& name) { return !holds_image_files(*set.of_input(name).input); });
  std::vector<KeptColumns> parts;
  for (const std::string& name : images) {
    parts.push_back(file_names_of(set.of_input(name).input));
    if (images.size() > 1) parts.back().names[0].insert(0, name + "_");
  }
  parts.push_back(kept);
  return side_by_side(parts);
}

}  // namespace

std::unique_ptr<RowWriter> PredictionFile::open(const World& world, const DataSet& set,
                                                const std::vector<OutputArray>& arrays) const {
  std::unique_ptr<RowWriter> writer;
  world.together([&] {
    if (world.is_root())
      writer = RowWriter::open(path, arrays, path.extension() == ".csv" ? with_file_names(set, kept) : kept);
  });
  return writer;
}

void PredictionFile::commit(const World& world, RowWriter* writer) {
  world.together(check_watched_files);
  world.together([&] {
    if (writer != nullptr) writer->commit();
  });
}

void predict(const Rank& rank, const Job& job, const DataSet& set, const std::filesystem::path& output,
             bool probabilities) {
  write_predictions(rank, job, set, {output, {.probabilities = probabilities}});
}

void write_predictions(const Rank& rank, const Job& job, const DataSet& set, const PredictionFile& file) {
  OutputArrays outputs(rank, job, set, file.choice, wide_heads_of(job));
  const auto writer = file.open(rank.world, set, outputs.arrays());
  outputs.run([&](const auto& rows) { writer->append(rows); }, file.wants_stop);
  PredictionFile::commit(rank.world, writer.get());
}

}  // namespace lockstep
