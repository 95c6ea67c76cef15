// Models of a user's own layers, which between them use every operation.
#pragma once

#include <lockstep/lockstep.hpp>

namespace lockstep::test {

// Sets the model and the loss of that name.
void choose_model(const std::string& name, Job& job);

}  // namespace lockstep::test
