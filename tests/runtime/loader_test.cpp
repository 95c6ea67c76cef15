// The streamed loader's ways of reading many examples at once, against reading them one by one.
#include <atomic>

#include "comm/threads/crew.hpp"
#include "runtime/data/labels/labels.hpp"
#include "runtime/data/loading/prefetcher.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

TEST(ExamplesIn, AreTheCursors) {
  for (const int examples : {1, 17, 64, 65, 1000}) {
    for (int rank = 0; rank < 3; ++rank) {
      for (Cursor cursor{Sharding::of(examples, 50, rank, 3, 7, examples != 64, 3)}; cursor.step < 45;
           cursor.advance()) {
        std::vector<int> expected;
        for (int slot = 0; slot < cursor.sharding.slots; ++slot) {
          if (cursor.is_filled(slot)) expected.push_back(cursor.example(slot));
        }
        ASSERT_EQ(examples_in(cursor, 0, cursor.filled_slots()), expected);
      }
    }
  }
}

TEST(Pick, GivesWhatReadGives) {
  const ColumnPtr stacked = stack({normal_array({40, 300}, 1), normal_array({40, 300}, 2)}, "stacked");
  const ColumnPtr classes = Targets{class_array(70, 2), {"b", "a"}}.as_classes({.classes = {"a", "b"}}, {});
  std::vector<int> rows(60);
  for (int i = 0; i < 60; ++i) rows[i] = permuted(i, 60, 1, 0);
  for (const DataSet& whole : {DataSet{concatenate({stacked, normal_array({30, 300, 2})}), classes},
                               select({stacked}, std::vector<int>(60, 39))}) {
    const DataSet set = Standardization{{1, 2}, {3, 4}}.apply(select(whole, rows));
    for (const ColumnPtr& column : set.columns()) {
      std::vector<float> expected;
      for (const int row : rows) std::ranges::copy(column->values(row, 1), std::back_inserter(expected));
      std::vector<float> picked(expected.size());
      column->pick(rows, picked.data());
      EXPECT_EQ(picked, expected);
    }
  }
}

TEST(Crew, RunsEachPieceOnceAndThrowsTheFirstError) {
  Crew::set_size(4);
  std::vector<std::atomic<int>> runs(1000);
  Crew::Work work = Crew::start(1000, [&](int piece) {
    ++runs[piece];
    if (piece >= 700) refuse("piece {}", piece);
  });
  try {
    work.wait();
    FAIL();
  } catch (const InputError& error) {
    EXPECT_STREQ(error.what(), "piece 700");
  }
  EXPECT_EQ(std::count(runs.begin(), runs.begin() + 701, 1), 701);
  EXPECT_EQ(runs.back(), 0);
}

using StreamedInPieces = BackendTest;

TEST_P(StreamedInPieces, TrainsAsAResidentSet) {
  Job job{.train = {normal_array({700, 1000}), class_array(700, 3)},
          .model = nn::sequential({nn::dense({.units = 3})}),
          .loss = nn::softmax_cross_entropy(),
          .settings = {.batch = 300, .epochs = 2}};
  ASSERT_LT(4 * examples_per_piece(*job.train.input), job.settings.batch);
  const Trained resident = train_on(backend(), job);
  job.settings.stream_data = true;
  Crew::set_size(3);
  EXPECT_EQ(train_on(backend(), job).weights.at("0.weight").values, resident.weights.at("0.weight").values);
}

INSTANTIATE_TEST_SUITE_P(Loader, StreamedInPieces, every_device(), ByName{});

}  // namespace
}  // namespace lockstep::test
