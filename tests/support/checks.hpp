#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "runtime/formats/models/safetensors.hpp"

namespace lockstep::test {

double norm(const std::vector<float>& values);

// |got - want| <= tolerance * max(|want|, least_norm), in the Euclidean norm. NaN is never close.
testing::AssertionResult is_close(const std::vector<float>& got, const std::vector<float>& want, double tolerance,
                                  double least_norm = 0);
// The same names and shapes, and each tensor close.
testing::AssertionResult is_close(const NamedTensors& got, const NamedTensors& want, double tolerance,
                                  double least_norm = 0);

// Each tensor of `after`, less that of `before`.
NamedTensors change(const NamedTensors& before, NamedTensors after);

testing::AssertionResult contains(const std::string& text, const std::string& part);
int occurrences(const std::string& text, const std::string& part);

// The message with which `work` refuses its input, or "accepted".
std::string refusal_of(const std::function<void()>& work);

}  // namespace lockstep::test
