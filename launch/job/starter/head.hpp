// The last layer and the loss that suit a target.
#pragma once

#include <string>

#include "launch/job/starter/profile.hpp"

namespace lockstep {

struct DraftHead {
  size_t units;
  const char* loss;
  std::string remark;
  std::string guess{};
  bool is_at_each_place = false;  // at each step of a sequence, or each pixel of an image
};

// The classes of a target with one value per example, or none if it is a quantity. Refuses one that cannot be learnt.
Names classes_of(const Profile& target);
// Whether they are 0, 1, 2 and so on, which a job need not list.
bool count_from_zero(const Names& classes);

DraftHead head_for_classes(const Names& classes);
// For any target that is not one class per example.
DraftHead head_for_numbers(const DataSet& set);

}  // namespace lockstep
