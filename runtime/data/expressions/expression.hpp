// The expressions of data.define and data.select. muparser evaluates them, in float64.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/data/schema/source.hpp"

namespace mu {
class Parser;
}

namespace lockstep {

class ColumnExpression {
 public:
  struct Variable {
    std::string name;
    std::optional<std::string> text{};  // if there is one, the variable is 1 where its column holds that, and else 0
  };
  // In muparser's syntax. The variables are v0, v1 and so on, and the constants c0, c1 and so on.
  // An operator between underscores, such as _<_, hands on a gap that muparser's own would hide.
  struct Translation {
    std::string code;
    std::vector<Variable> variables;
    std::vector<double> constants;
  };

  // Refuses one that cannot be read.
  explicit ColumnExpression(Definition definition);

  const Definition& definition() const { return definition_; }
  const std::vector<Variable>& variables() const { return translation_.variables; }

  // For one thread.
  class Evaluator {
   public:
    // Reads each variable from its address.
    Evaluator(const ColumnExpression& expression, const std::vector<double*>& addresses);

    // NaN for a result that is not finite, or that depends on a gap.
    double operator()() const;

   private:
    std::shared_ptr<mu::Parser> parser_;
  };

 private:
  Definition definition_;
  Translation translation_;
};

// Refuses what C and Python would read differently, and what is more likely a slip than meant.
ColumnExpression::Translation translate(const Definition& definition, const Names& functions);

// The `problem`, after the definition's place in the job.
std::string fault_in(const Definition& definition, const std::string& problem);

// Of a selection. A gap is false.
inline bool is_true(double value) { return value < 0 || value > 0; }

}  // namespace lockstep
