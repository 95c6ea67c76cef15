#include "launch/job/starter/head.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <optional>
#include <span>

#include "kernels/core/error.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

const long double kNoClass = ReadOptions().ignored_class;

// Counts and measurements thin out towards their ends, but classes are about as common as each other.
bool are_evenly_common(const Profile& target) {
  const auto values = static_cast<double>(target.number_counts.size());
  const double mean = static_cast<double>(target.counted_numbers) / values;
  double variance = 0;
  for (const auto& [number, count] : target.number_counts)
    variance += std::pow(static_cast<double>(count) - mean, 2) / values;
  return variance <= mean + mean * mean / 4;
}

// For more than two whole numbers.
bool are_classes(const Profile& target) {
  const Wording& name = target.wording;
  const int64_t values = std::ssize(target.number_counts);
  const auto least = static_cast<double>(target.number_counts.begin()->first);
  const double range = target.greatest - least + 1;
  const bool is_dense = range <= 1.25 * static_cast<double>(values);
  const bool is_numbering = is_dense && (least == 0 || least == 1);
  const int64_t each = target.counted_numbers / values;
  if (name.has("class classes category digit letter species type cluster id code pdg pdgid flavor flavour"))
    return each >= 2 || is_numbering;
  if (name.has("count counts number num n total age price year years score")) return false;
  const bool is_label = name.has("label labels");
  if (is_label || name.words.empty() || name.is("y target targets")) {
    if (values <= 20 && (each >= 2 || (is_label && is_numbering))) return true;
    if (is_label && (is_numbering || (each >= 5 && range > 3 * static_cast<double>(values)))) return true;
  } else if (values <= 10 && each >= 3) {
    return true;
  }
  return (is_numbering || (is_label && is_dense)) && each >= 3 && are_evenly_common(target);
}

Profile without_ignored(Profile target) {
  if (const auto ignored = target.number_counts.find(kNoClass);
      ignored != target.number_counts.end() && target.number_counts.size() > 2) {
    target.counted_numbers -= ignored->second;
    target.number_counts.erase(ignored);
  }
  return target;
}

// All values of a target with several per example, but for padding.
struct Survey {
  Profile values{"", ""};
  bool sums_to_one = true;  // over the classes of each example, step or pixel

  // An example is [steps, classes, pixels].
  Survey(const DataSet& set, int64_t steps, int64_t classes) {
    const int64_t elements = set.target->example_elements();
    const int64_t pixels = elements / steps / classes;
    const auto chunk = ceil_div<int64_t>(1 << 16, elements);
    for (int64_t first = 0; first < set.examples(); first += chunk) {
      const int64_t count = std::min(chunk, set.examples() - first);
      const std::vector<float> all = set.target->values(first, count);
      const std::vector<float> lengths =
          values_or(steps > 1 ? set.length : nullptr, first, count, static_cast<float>(steps));
      for (int64_t row = 0; row < count * steps; ++row) {
        if (static_cast<float>(row % steps) < lengths[row / steps]) add(&all[row * classes * pixels], classes, pixels);
      }
    }
  }

  void add(const float* row, int64_t classes, int64_t pixels) {
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      double sum = 0;
      for (int64_t i = 0; i < classes; ++i) {
        values.add_number(row[i * pixels + pixel]);
        sum += row[i * pixels + pixel];
      }
      sums_to_one = sums_to_one && std::abs(sum - 1) < 1e-3;
    }
  }
};

// `width` numbers for each example, or for each of its places.
DraftHead head_for_rows(const Survey& survey, size_t width) {
  const Profile& values = survey.values;
  const bool are_shares = values.least >= 0 && values.greatest <= 1;
  if (width > 1 && are_shares && survey.sums_to_one)
    return {width, "softmax_cross_entropy", "a logit for each class",
            fmt::format("The target is {} over {} classes.", values.are_whole ? "one-hot" : "a distribution", width)};
  if (are_shares && values.are_whole)
    return {width, "sigmoid_cross_entropy", "a logit for each flag",
            fmt::format("The target is {} flag(s), each 0 or 1.", width)};
  return {width, "mse", "the predicted target", fmt::format("The target is {} quantities.", width)};
}

// One value for each step or pixel.
std::optional<DraftHead> head_for_mask(const Profile& all) {
  constexpr int kMostMaskClasses = 256;
  const Profile values = without_ignored(all);
  if (!values.are_whole || values.values() < 2 || values.number_counts.begin()->first < 0 ||
      values.greatest >= kMostMaskClasses)
    return std::nullopt;
  Names classes;
  for (int i = 0; i <= static_cast<int>(values.greatest); ++i) classes.push_back(std::to_string(i));
  // Grey levels are many, and reach far up.
  if (values.values() > 32 && values.greatest > 200) return std::nullopt;
  return head_for_classes(classes);
}

}  // namespace

Names classes_of(const Profile& target) {
  const Profile::Kind kind = target.kind();
  const auto refuse_target = [&](const std::string& fault) {
    refuse("{} {}; name the target with --target", shown(target.name), fault);
  };
  if (kind == Profile::Kind::empty) refuse_target("is empty in every row");
  if (kind == Profile::Kind::dates) refuse_target("holds dates, which cannot be predicted");
  if (target.values() == 1) refuse_target("is the same in every row");
  if (kind == Profile::Kind::text) {
    if (target.values() > std::ssize(target.word_counts) + std::ssize(target.number_counts) ||
        (target.values() == target.filled() && target.filled() > 10))
      refuse_target("holds text that hardly repeats, so it cannot be classes");
    Names classes = target.spelled_numbers();
    Names words;
    Names notes;
    for (const auto& [word, count] : target.word_counts) words.push_back(word);
    std::ranges::copy(without_respellings(
                          words, [&] { return target.word_counts; }, "", notes),
                      std::back_inserter(classes));
    if (classes.size() == 1) refuse_target("is the same in every row, but for its spelling");
    return classes;
  }
  if (target.has_uncounted) return {};
  const Profile counted = without_ignored(target);
  return counted.number_counts.size() == 2 || (counted.are_whole && are_classes(counted)) ? counted.spelled_numbers()
                                                                                          : Names{};
}

bool count_from_zero(const Names& classes) {
  for (size_t i = 0; i < classes.size(); ++i) {
    if (classes[i] != std::to_string(i)) return false;
  }
  return true;
}

DraftHead head_for_classes(const Names& classes) {
  const std::string guess = fmt::format("The target has {} classes.", classes.size());
  if (classes.size() == 2)
    return {1, "sigmoid_cross_entropy", fmt::format("the logit of {} against {}", shown(classes[1]), shown(classes[0])),
            guess};
  return {classes.size(), "softmax_cross_entropy", "a logit for each of " + listed(classes), guess};
}

DraftHead head_for_numbers(const DataSet& set) {
  const Shape input = set.input->example_shape();
  const Shape target = set.target->example_shape();
  const int64_t elements = set.target->example_elements();
  if (elements == 1) return {1, "mse", "the predicted target", "The target is a quantity, and not classes."};

  const bool is_image = input.size() == 3 && target.size() >= 2 &&
                        std::ranges::equal(std::span(target).last(2), std::span(input).last(2));
  const bool is_sequence = input.size() == 2 || (input.size() == 1 && set.length);
  const int64_t steps = is_sequence && target[0] == input[0] ? input[0] : 1;
  const int64_t places = is_image ? input[1] * input[2] : steps;
  const int64_t width = elements / places;
  if (places == 1 || (!is_image && target.size() == 1)) {
    // As many classes as steps would look like a flag for each step.
    DraftHead head = head_for_rows(Survey(set, 1, elements), elements);
    if (places == 1 || head.loss == std::string_view("softmax_cross_entropy")) return head;
  }
  const Survey survey(set, steps, width);
  DraftHead head = (width == 1 ? head_for_mask(survey.values) : std::nullopt).value_or(head_for_rows(survey, width));
  head.guess.insert(head.guess.size() - 1, is_image ? ", at each pixel" : ", at each step");
  head.is_at_each_place = true;
  return head;
}

}  // namespace lockstep
