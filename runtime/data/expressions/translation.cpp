// From an expression as people type it, in the manner of C, ROOT or NumPy, to muparser's syntax.
#include <boost/algorithm/string/case_conv.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>
#include <numbers>

#include "kernels/core/error.hpp"
#include "runtime/data/expressions/expression.hpp"
#include "runtime/formats/words/numbers.hpp"

namespace lockstep {
namespace {

struct Token {
  enum class Kind { end, number, word, quoted_name, text, symbol };
  Kind kind;
  std::string text;

  bool is(std::string_view symbol) const { return kind == Kind::symbol && text == symbol; }
};
using Kind = Token::Kind;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_letter(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || letter == '_' ||
         static_cast<unsigned char>(letter) >= 0x80U;
}

// A word may have parts, as jets.pt and TMath::Abs do.
size_t word_size(std::string_view text) {
  size_t size = 0;
  while (size < text.size()) {
    const bool is_scope = text.substr(size).starts_with("::");
    if (!is_scope && !is_letter(text[size]) && !is_digit(text[size]) && text[size] != '.') break;
    size += is_scope ? 2 : 1;
  }
  return size;
}

// np.arctan gives atan, and TMath::Abs gives abs.
std::string plain_function_name(const std::string& word) {
  std::string name = boost::to_lower_copy(word.substr(word.find_last_of(".:") + 1), std::locale::classic());
  if (name.starts_with("arc")) name.erase(1, 2);
  return name == "minimum" || name == "maximum" ? name.substr(0, 3) : name;
}

class Translator {
 public:
  Translator(const Definition& definition, const Names& functions) : definition_(definition), functions_(functions) {}

  ColumnExpression::Translation run() {
    for (std::string_view rest = definition_.expression; !rest.empty();) rest.remove_prefix(cut_token(rest));
    tokens_.insert(tokens_.end(), 3, {Kind::end, ""});  // for looking ahead
    while (tokens_[at_].kind != Kind::end) {
      read_operand();
      while (tokens_[at_].is(")")) close_bracket();
      if (tokens_[at_].kind == Kind::end) break;
      read_operator();
      if (tokens_[at_].kind == Kind::end) reject("the expression ends too soon");
    }
    if (result_.code.empty()) reject("the expression is empty");
    if (levels_.size() > 1) reject("a bracket opens and never closes");
    return result_;
  }

 private:
  // What lies between two brackets.
  struct Level {
    std::string function{};
    size_t start = 0;  // in the code, of the latest argument or branch
    bool has_comparison = false;
  };

  [[noreturn]] void reject(const std::string& problem) const { refuse("{}", fault_in(definition_, problem)); }

  // Returns how many letters it took.
  size_t cut_token(std::string_view rest) {
    const char first = rest[0];
    if (first == ' ' || first == '\t' || first == '\n' || first == '\r') return 1;
    if (first == '`' || first == '"' || first == '\'') {
      const size_t close = rest.find(first, 1);
      if (close == std::string_view::npos) reject(fmt::format("a {} opens and never closes", first));
      tokens_.push_back({first == '`' ? Kind::quoted_name : Kind::text, std::string(rest.substr(1, close - 1))});
      return close + 1;
    }
    if (is_letter(first)) {
      const std::string word(rest.substr(0, word_size(rest)));
      tokens_.push_back({word == "and" || word == "or" || word == "not" ? Kind::symbol : Kind::word, word});
      return word.size();
    }
    double number = 0;
    const size_t digits = std::from_chars(rest.data(), rest.data() + rest.size(), number).ptr - rest.data();
    if (first != '-' && digits > 0)
      return tokens_.emplace_back(Token{Kind::number, std::string(rest.substr(0, digits))}).text.size();
    constexpr std::array<std::string_view, 8> kPairs{"**", "//", "&&", "||", "==", "!=", "<=", ">="};
    const size_t size = std::ranges::count(kPairs, rest.substr(0, 2)) > 0 ? 2 : 1;
    tokens_.push_back({Kind::symbol, std::string(rest.substr(0, size))});
    return size;
  }

  void write(const std::string& code) { result_.code += code + " "; }

  void write_constant(double value) {
    write(fmt::format("c{}", result_.constants.size()));
    result_.constants.push_back(value);
  }

  void write_variable(const std::string& name, const std::optional<std::string>& text) {
    auto& variables = result_.variables;
    const auto found =
        std::ranges::find_if(variables, [&](const auto& known) { return known.name == name && known.text == text; });
    write(fmt::format("v{}", found - variables.begin()));
    if (found == variables.end()) variables.push_back({name, text});
  }

  void open_bracket(const std::string& function) {
    write(function + "(");
    levels_.push_back({function, result_.code.size()});
  }

  void close_bracket() {
    if (levels_.size() == 1) reject("a bracket closes that never opened");
    levels_.pop_back();
    write(tokens_[at_++].text);
  }

  // With the signs, brackets and functions before it.
  void read_operand() {
    while (true) {
      const Token& token = tokens_[at_++];
      if (token.is("(")) {
        open_bracket("");
      } else if (token.is("-") || token.is("+")) {
        write(token.text);
      } else if (token.is("!") || token.is("~") || token.is("not")) {
        write(token.is("not") ? "$" : "!");  // `not` takes a whole comparison
      } else if (token.kind == Kind::word && tokens_[at_].is("(")) {
        ++at_;
        const std::string function = plain_function_name(token.text);
        if (function == "pi" && tokens_[at_].is(")")) {
          ++at_;
          return write_constant(std::numbers::pi);
        }
        if (std::ranges::count(functions_, function) == 0)
          reject(fmt::format("there is no function {}, only {}", shown(token.text), fmt::join(functions_, ", ")));
        open_bracket(function);
      } else {
        return read_value(token);
      }
    }
  }

  void read_value(const Token& token) {
    static const std::map<std::string, double> constants{
        {"pi", std::numbers::pi}, {"np.pi", std::numbers::pi}, {"true", 1}, {"True", 1}, {"false", 0}, {"False", 0}};
    if (token.kind == Kind::end) reject("the expression ends too soon");
    if (token.kind == Kind::symbol) reject(fmt::format("expected a name or a number before {}", shown(token.text)));
    if (token.kind == Kind::number) {
      double number = 0;
      if (std::from_chars(token.text.data(), token.text.data() + token.text.size(), number).ec != std::errc{})
        reject(fmt::format("{} is past the range of float64", token.text));
      return write_constant(number);
    }
    if (token.kind == Kind::text) {
      if (const double seconds = parse_date(token.text); !std::isnan(seconds)) return write_constant(seconds);
      reject(fmt::format("text is only for comparisons such as NAME == \"{0}\"; write a column's name as `{0}`",
                         token.text));
    }
    if (token.kind == Kind::word && constants.contains(token.text)) return write_constant(constants.at(token.text));
    const Token &sign = tokens_[at_], &other = tokens_[at_ + 1];
    if (!(sign.is("==") || sign.is("!=")) || other.kind != Kind::text || !std::isnan(parse_date(other.text)))
      return write_variable(token.text, std::nullopt);
    at_ += 2;
    note_comparison();
    write(sign.is("==") ? "(" : "( !");
    write_variable(token.text, other.text);
    write(")");
  }

  void note_comparison() {
    if (std::exchange(levels_.back().has_comparison, true))
      reject("comparisons cannot be chained; write a < x < b as a < x and x < b");
  }

  void read_operator() {
    static const std::map<std::string, std::string> arithmetic{{"+", "+"}, {"-", "-"},  {"*", "*"}, {"/", "/"},
                                                               {"%", "%"}, {"//", "#"}, {"^", "^"}, {"**", "^"}};
    static const std::map<std::string, std::string> joints{{"&&", "_&_"}, {"and", "_&_"}, {"||", "_|_"}, {"or", "_|_"},
                                                           {"?", "?"},    {":", ":"},     {",", ","}};
    constexpr std::array<std::string_view, 6> kComparisons{"==", "!=", "<", "<=", ">", ">="};
    const auto& [kind, text] = tokens_[at_++];
    if (kind != Kind::symbol)
      reject(fmt::format("expected an operator before {}; write a name with spaces or signs as `NAME`", shown(text)));
    if (arithmetic.contains(text)) return write(arithmetic.at(text));
    if (std::ranges::count(kComparisons, text) > 0) {
      note_comparison();
      return write(definition_.name.empty() ? text : "_" + text + "_");  // in a selection, as in pandas
    }
    if (text == "=") reject("a single = compares nothing; write ==, <= or >=");
    if (text == "&" || text == "|") reject(fmt::format("a single {0} is no operator here; write {0}{0}", text));
    if (!joints.contains(text))
      reject(fmt::format("expected an operator, not {}; write a name with signs as `NAME`", shown(text)));
    Level& level = levels_.back();
    if (text == "," && level.function.empty())
      reject("a comma only parts a function's arguments; write decimals with a point, and join conditions with `and`");
    level.has_comparison = false;
    if (text == "?") {  // a gap in the condition is the result
      const std::string condition = result_.code.substr(level.start);
      result_.code.insert(level.start, fmt::format("isnan( {0}) ? ( {0}) : ", condition));
    }
    write(joints.at(text));
    if (joints.at(text).size() == 1) level.start = result_.code.size();
  }

  const Definition& definition_;
  const Names& functions_;
  std::vector<Token> tokens_;
  size_t at_ = 0;
  std::vector<Level> levels_{Level{}};
  ColumnExpression::Translation result_;
};

}  // namespace

ColumnExpression::Translation translate(const Definition& definition, const Names& functions) {
  return Translator(definition, functions).run();
}

}  // namespace lockstep
