// What the user should know, though the work goes on.
#pragma once

#include <functional>
#include <span>
#include <string>

namespace lockstep {

using WarningHandler = std::function<void(const std::string&)>;

// For the whole process. Any thread may call the handler, which must not throw. Without one, warnings go to standard
// error. Returns the handler before.
WarningHandler set_warning_handler(WarningHandler handler);

void warn(const std::string& message);
void warn_of_each(std::span<const std::string> messages);

}  // namespace lockstep
