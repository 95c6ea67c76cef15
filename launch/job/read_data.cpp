#include "launch/job/readers.hpp"

namespace lockstep {
namespace {

ColumnPtr read_column(const Entry& entry, unsigned seed) {
  if (!entry.is_map()) return open_array(entry.file_path());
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

// `seed` counts the columns, so that no two random ones are alike.
DataSet read_set(const Entry& entry, unsigned& seed) {
  std::vector<std::optional<Entry>> roles;
  entry.section([&](Section& keys) {
    roles.emplace_back(keys.required("input"));
    roles.emplace_back(keys.required("target"));
    roles.push_back(keys.find("weight"));
    roles.push_back(keys.find("length"));
  });
  const auto open = [&](const std::optional<Entry>& role) { return role ? read_column(*role, seed++) : nullptr; };
  return {open(roles[0]), open(roles[1]), open(roles[2]), open(roles[3])};
}

}  // namespace

Shape read_shape(const Entry& entry) {
  Shape shape;
  for (const Entry& size : entry.list()) shape.push_back(size.whole(kPositive));
  return shape;
}

void read_data(const Entry& entry, Job& job) {
  entry.section([&](Section& keys) {
    unsigned seed = 0;
    job.train = read_set(keys.required("train"), seed);
    if (const auto valid = keys.find("valid")) job.valid = read_set(*valid, seed);
    if (const auto test = keys.find("test")) job.test = read_set(*test, seed);

    // Kept with the run, so that `predict` can check its input when the training data is gone.
    Shape shape = job.train.input->example_shape();
    if (shape.empty()) shape = {1};
    const Entry stated = keys.or_default("shape", to_text(shape));
    if (read_shape(stated) != shape) stated.refuse("the training input has examples of shape " + to_text(shape));
  });
}

}  // namespace lockstep
