// Finds the columns that weigh examples. Those of a simulation differ by class, so as features they give it away.
#include <fmt/format.h>

#include <algorithm>

#include "launch/job/starter/roles.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

// In the order in which they are preferred.
enum class WeightName { bare, whole, factor, none };

constexpr std::string_view kOfEither = "total tot final norm normalized normalised";
constexpr std::string_view kOfExamples =
    "mc gen generator generated event evt ev sample sampling instance example row nominal nom central total tot final "
    "fnl norm survey kaggle sim simulation lumi xsec xs train training importance lhe nosys s";
constexpr std::string_view kOfFactors =
    "mc gen generator event evt lhe xsec lumi pileup pu btag tag trigger trig jvt sf pdf prefire prefiring firing ps "
    "lepton "
    "isr fsr syst class";

// Whether `text` is words of the list, run together.
bool is_made_of(std::string_view text, std::string_view list) {
  for (size_t size = 1; size <= text.size(); ++size) {
    if (is_among(text.substr(0, size), list) && is_made_of(text.substr(size), list)) return true;
  }
  return text.empty();
}

// The name without its word for a weight, if it has one.
std::optional<std::string> qualifiers_of(const Wording& wording) {
  std::string rest = wording.joined;
  for (const std::string_view stem : {"weight", "wght", "wgt"}) {
    if (const size_t at = rest.find(stem); at != std::string::npos) return rest.erase(at, stem.size());
  }
  if (!wording.has("w wt")) return std::nullopt;
  rest.clear();
  for (const std::string& word : wording.words) rest += is_among(word, "w wt") ? "" : word;
  return rest;
}

bool has_any(const Profiles& columns, std::string_view words) {
  return std::ranges::any_of(columns, [&](const Profile& column) { return column.wording.has(words); });
}

bool are_of_collisions(const Profiles& columns) {
  return has_any(columns, "pt eta met jet jets njets lep lepton muon");
}

WeightName weight_name(const Profile& column, const Profiles& columns) {
  const Wording& wording = column.wording;
  if (column.kind() != Profile::Kind::numbers) return WeightName::none;
  if (wording.joined.starts_with("scalefactor") || wording.is("sumweights sumofweights sumw"))
    return WeightName::factor;
  const std::optional<std::string> rest = qualifiers_of(wording);
  if (!rest) return WeightName::none;
  if (rest->empty() || wording.is("weights") || is_among(*rest, kOfEither)) return WeightName::bare;
  if (is_made_of(*rest, kOfExamples)) return WeightName::whole;
  // Particles have a mass, and never a weight.
  const bool is_factor = is_among(*rest, kOfFactors) ||
                         (wording.has("weight weights wgt") && (wording.has(kOfFactors) || are_of_collisions(columns)));
  return is_factor ? WeightName::factor : WeightName::none;
}

bool is_mostly_positive(const Profile& column) { return column.sum > 0.2 * column.absolute_sum; }

// For a bare name, which may stand for the mass of a car or a patient. The other columns tell more than its values.
bool is_measurement(const Profile& column, const Profiles& columns) {
  if (column.least == column.greatest) return false;
  if (!is_mostly_positive(column)) return true;
  if (column.least < 0 || are_of_collisions(columns)) return false;
  const double mean = column.sum / static_cast<double>(column.numbers);
  if (column.wording.is("w") && has_any(columns, "h v z")) return true;
  if (column.wording.is("wt")) return true;
  if (std::abs(mean - 1) < 0.05) return false;
  if (has_any(
          columns,
          "height age sex gender bmi waist length width diameter volume mpg cylinders horsepower price calories carat"))
    return true;
  // A simulation has a weight for each of its few processes.
  if (column.values() <= (column.are_whole ? 3 : 10) && 10 * column.values() <= column.numbers) return false;
  // Masses are near each other and of a handy size.
  return mean > 2 && (column.are_whole || (mean < 1e4 && column.greatest < 100 * column.least));
}

}  // namespace

bool weighs_examples(const Profile& column, const Profiles& columns) {
  const WeightName name = weight_name(column, columns);
  return name != WeightName::none && (name != WeightName::bare || !is_measurement(column, columns));
}

void take_weights(Profiles& columns, Draft& draft, bool could_be_features) {
  const Profile* chosen = nullptr;
  Names taken;
  for (const Profile& column : columns) {
    const WeightName name = weight_name(column, columns);
    if (name == WeightName::none) continue;
    if (could_be_features && !weighs_examples(column, columns)) {
      draft.guesses.push_back(fmt::format(
          "{} is a feature, since it looks like a measurement. If it weighs the examples, name it under `weight`.",
          shown(column.name)));
      continue;
    }
    taken.push_back(column.name);
    const bool is_usable =
        name != WeightName::factor && is_mostly_positive(column) && 2 * column.numbers >= column.rows;
    if (is_usable && (chosen == nullptr || name < weight_name(*chosen, columns))) chosen = &column;
  }
  for (const Profile& column : columns) {
    if (!taken.empty() && column.wording.is("xsec xsection crosssection kfactor filteff genfilteff"))
      taken.push_back(column.name);
  }
  Names others = taken;
  if (chosen != nullptr) {
    draft.source.weight.names = {chosen->name};
    draft.guesses.push_back(fmt::format("{} weighs the examples, and is no feature.", shown(chosen->name)));
    std::erase(others, chosen->name);
  }
  if (!others.empty())
    draft.guesses.push_back(fmt::format("Left out, as weights or their factors: {}.", listed(others)));
  draft.source.ignore.insert(draft.source.ignore.end(), others.begin(), others.end());
  std::erase_if(columns, [&](const Profile& column) { return std::ranges::count(taken, column.name) > 0; });
}

}  // namespace lockstep
