#include "tests/support/checks.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "comm/world/world.hpp"
#include "kernels/core/error.hpp"

namespace lockstep::test {
namespace {

std::vector<float> difference(std::vector<float> left, const std::vector<float>& right) {
  for (size_t i = 0; i < left.size(); ++i) left[i] -= right.at(i);
  return left;
}

}  // namespace

double norm(const std::vector<float>& values) {
  return std::sqrt(
      std::accumulate(values.begin(), values.end(), 0.0, [](double sum, double value) { return sum + value * value; }));
}

testing::AssertionResult is_close(const std::vector<float>& got, const std::vector<float>& want, double tolerance,
                                  double least_norm) {
  if (got.size() != want.size() || want.empty())
    return testing::AssertionFailure() << got.size() << " values against " << want.size();
  const double error = norm(difference(got, want));
  const double scale = std::max(norm(want), least_norm);
  if (error <= tolerance * scale) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "relative error " << error / scale << " is past " << tolerance << "\n got "
                                     << testing::PrintToString(got) << "\nwant " << testing::PrintToString(want);
}

testing::AssertionResult is_close(const NamedTensors& got, const NamedTensors& want, double tolerance,
                                  double least_norm) {
  if (got.size() != want.size() || want.empty())
    return testing::AssertionFailure() << got.size() << " tensors against " << want.size();
  for (const auto& [name, tensor] : want) {
    if (!got.contains(name) || got.at(name).shape != tensor.shape)
      return testing::AssertionFailure() << "no tensor " << name << " of shape " << to_text(tensor.shape);
    auto result = is_close(got.at(name).values, tensor.values, tolerance, least_norm);
    if (!result) return result << "\nin tensor " << name;
  }
  return testing::AssertionSuccess();
}

NamedTensors change(const NamedTensors& before, NamedTensors after) {
  for (auto& [name, tensor] : after) tensor.values = difference(tensor.values, before.at(name).values);
  return after;
}

testing::AssertionResult contains(const std::string& text, const std::string& part) {
  if (occurrences(text, part) > 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no \"" << part << "\" in:\n" << text;
}

int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

std::string refusal_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const InputError& error) {
    return error.what();
  } catch (const SharedError& error) {
    if (!error.is_bad_input) throw;
    return error.what();
  }
  return "accepted";
}

}  // namespace lockstep::test
