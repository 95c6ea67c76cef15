// The colours and the ticks of every chart.
#pragma once

#include <array>
#include <string>

namespace lockstep {

// Okabe and Ito's colours, which stay apart under colour blindness, and two more.
inline constexpr std::array kColors{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00",
                                    "#56b4e9", "#777777", "#b8a800", "#7a4fb5", "#8c564b"};

// The smallest of 1, 2 or 5 times a power of ten that is at least `least`.
double round_step(double least);
// In thousands or millions, if ticks are far enough apart.
std::string tick_label(double value, double step);

}  // namespace lockstep
