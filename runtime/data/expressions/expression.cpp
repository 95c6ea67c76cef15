#include "runtime/data/expressions/expression.hpp"

#include <muParser.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <span>

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

// With the divisor's sign, as in Python.
double remainder_of(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

double negation(double x) { return std::isnan(x) ? x : x == 0 ? 1 : 0; }
double both(double a, double b) { return a == 0 || b == 0 ? 0 : std::isunordered(a, b) ? NAN : 1; }
double either(double a, double b) { return negation(both(negation(a), negation(b))); }
double choice(double condition, double a, double b) {
  return std::isnan(condition) ? condition : condition != 0 ? a : b;
}

template <class Compare>
double compared(double a, double b) {
  return std::isunordered(a, b) ? NAN : Compare()(a, b) ? 1 : 0;
}

template <class Compare>
double extreme(const double* values, int count) {
  const std::span all(values, count);
  return std::ranges::any_of(all, [](double value) { return std::isnan(value); }) ? NAN
                                                                                  : std::ranges::min(all, Compare());
}

template <class Function>
struct Named {
  const char* name;
  Function* function;
};

constexpr auto kUnary =
    std::to_array<Named<double(double)>>({{"abs", std::fabs},
                                          {"fabs", std::fabs},
                                          {"sqrt", std::sqrt},
                                          {"cbrt", std::cbrt},
                                          {"exp", std::exp},
                                          {"expm1", std::expm1},
                                          {"log", std::log},
                                          {"ln", std::log},
                                          {"log2", std::log2},
                                          {"log10", std::log10},
                                          {"log1p", std::log1p},
                                          {"sin", std::sin},
                                          {"cos", std::cos},
                                          {"tan", std::tan},
                                          {"asin", std::asin},
                                          {"acos", std::acos},
                                          {"atan", std::atan},
                                          {"sinh", std::sinh},
                                          {"cosh", std::cosh},
                                          {"tanh", std::tanh},
                                          {"asinh", std::asinh},
                                          {"acosh", std::acosh},
                                          {"atanh", std::atanh},
                                          {"floor", std::floor},
                                          {"ceil", std::ceil},
                                          {"round", std::nearbyint},
                                          {"sign", [](double x) { return x > 0   ? 1
                                                                         : x < 0 ? -1
                                                                                 : x; }},
                                          {"isnan", [](double x) { return std::isnan(x) ? 1.0 : 0.0; }}});
constexpr auto kBinary = std::to_array<Named<double(double, double)>>(
    {{"pow", std::pow}, {"power", std::pow}, {"atan2", std::atan2}, {"hypot", std::hypot}, {"fmod", std::fmod}});
constexpr auto kComparisons = std::to_array<Named<double(double, double)>>({{"_<_", compared<std::less<>>},
                                                                            {"_<=_", compared<std::less_equal<>>},
                                                                            {"_>_", compared<std::greater<>>},
                                                                            {"_>=_", compared<std::greater_equal<>>},
                                                                            {"_==_", compared<std::equal_to<>>},
                                                                            {"_!=_", compared<std::not_equal_to<>>}});

Names function_names() {
  Names names{"min", "max", "where"};
  for (const auto& unary : kUnary) names.emplace_back(unary.name);
  for (const auto& binary : kBinary) names.emplace_back(binary.name);
  return names;
}

std::string problem_of(const mu::ParserError& error) {
  switch (error.GetCode()) {
    case mu::ecTOO_MANY_PARAMS: return error.GetToken() + "() has too many arguments";
    case mu::ecTOO_FEW_PARAMS: return error.GetToken() + "() has too few arguments";
    case mu::ecMISSING_ELSE_CLAUSE:
    case mu::ecMISPLACED_COLON: return "a choice is written as CONDITION ? A : B";
    default: return "the expression cannot be read; put brackets around its parts";
  }
}

}  // namespace

std::string fault_in(const Definition& definition, const std::string& problem) {
  const std::string key = definition.name.empty() ? "data.select" : "data.define." + definition.name;
  return fmt::format("{}: {}", definition.place.empty() ? key : definition.place, problem);
}

ColumnExpression::ColumnExpression(Definition definition)
    : definition_(std::move(definition)), translation_(translate(definition_, function_names())) {
  double any = 0;
  const Evaluator compiled(*this, std::vector(variables().size(), &any));
}

ColumnExpression::Evaluator::Evaluator(const ColumnExpression& expression, const std::vector<double*>& addresses)
    : parser_(std::make_shared<mu::Parser>()) {
  const Translation& translation = expression.translation_;
  try {
    mu::Parser& parser = *parser_;
    parser.EnableOptimizer(false);  // which would regroup sums and products, and round them otherwise
    for (const auto& [name, function] : kUnary) parser.DefineFun(name, function);
    for (const auto& [name, function] : kBinary) parser.DefineFun(name, function);
    parser.DefineFun("where", choice);
    parser.DefineFun("min", extreme<std::less<>>);
    parser.DefineFun("max", extreme<std::greater<>>);
    for (const auto& [name, function] : kComparisons) parser.DefineOprt(name, function, mu::prCMP);
    parser.DefineOprt("_&_", both, mu::prLAND);
    parser.DefineOprt("_|_", either, mu::prLOR);
    parser.DefineOprt("%", remainder_of, mu::prMUL_DIV);
    parser.DefineOprt(
        "#", [](double a, double b) { return std::round((a - remainder_of(a, b)) / b); }, mu::prMUL_DIV);
    parser.DefineInfixOprt("!", negation);
    parser.DefineInfixOprt("$", negation, mu::prCMP - 1);
    for (size_t i = 0; i < translation.constants.size(); ++i)
      parser.DefineConst(fmt::format("c{}", i), translation.constants[i]);
    for (size_t i = 0; i < addresses.size(); ++i) parser.DefineVar(fmt::format("v{}", i), addresses[i]);
    parser.SetExpr(translation.code);
    parser.Eval();  // which compiles it
  } catch (const mu::ParserError& error) {
    refuse("{}", fault_in(expression.definition_, problem_of(error)));
  }
}

double ColumnExpression::Evaluator::operator()() const {
  const double result = parser_->Eval();
  return std::isfinite(result) ? result : NAN;
}

}  // namespace lockstep
