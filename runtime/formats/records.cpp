#include "runtime/formats/records.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "kernels/core/spec.hpp"
#include "runtime/formats/numbers.hpp"

namespace lockstep {
namespace {

constexpr size_t kChunkBytes = size_t{256} << 10U, kLongestRow = size_t{4} << 20U;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr size_t kNowhere = std::string_view::npos;

bool is_space(char letter) { return letter == ' ' || letter == '\t' || letter == '\r'; }

std::string_view trimmed(std::string_view cell) {
  while (!cell.empty() && is_space(cell.front())) cell.remove_prefix(1);
  while (!cell.empty() && is_space(cell.back())) cell.remove_suffix(1);
  return cell;
}

void pad(std::string& text) { text.reserve(text.size() + kCellPadding); }

}  // namespace

Records::Records(const std::filesystem::path& path, char delimiter) : source_(path), delimiter_(delimiter) {
  buffer_ = source_.read_some(kChunkBytes);
  pad(buffer_);
  if (buffer_.find('\0') != kNowhere)
    refuse("{} is not UTF-8 text, .npy, .npz, HDF5 or IDX; if it is a table, save it as CSV in UTF-8", source_.name());
  if (buffer_.starts_with(kByteOrderMark)) position_ = kByteOrderMark.size();
  if (buffer_.find('\n') == kNowhere && buffer_.find('\r') != kNowhere) newline_ = '\r';
}

bool Records::next() {
  while (true) {
    line_ = next_line_;
    const size_t taken = split(std::string_view(buffer_).substr(position_));
    if (taken == 0 && !refill()) return false;
    position_ += taken;
    if (taken > 0 && !std::ranges::all_of(cells_, &std::string_view::empty)) return true;
  }
}

bool Records::refill() {
  buffer_.erase(0, std::exchange(position_, 0));
  if (has_ended_ && buffer_.empty()) return false;
  if (has_ended_) refuse("{}, line {}: a quote opens and never closes; close or remove it", source_.name(), line_);
  if (buffer_.size() > kLongestRow) {
    refuse("{}, line {}: the row is past the limit of {}; is a quote left open?", source_.name(), line_,
           bytes_to_text(kLongestRow));
  }
  const std::string more = source_.read_some(kChunkBytes);
  has_ended_ = more.empty();
  buffer_ += has_ended_ ? std::string(1, newline_) : more;
  pad(buffer_);
  return true;
}

size_t Records::split(std::string_view text) {
  const size_t end = text.find(newline_);
  if (end == kNowhere) return 0;
  std::string_view rest = text.substr(0, end);
  if (rest.find('"') != kNowhere) return split_quoted(text);
  cells_.clear();
  for (size_t stop = 0; stop != kNowhere; rest.remove_prefix(stop + 1)) {
    if (delimiter_ == ' ') rest = trimmed(rest);
    stop = delimiter_ == ' ' ? rest.find_first_of(" \t") : rest.find(delimiter_);
    cells_.push_back(trimmed(rest.substr(0, stop)));
  }
  ++next_line_;
  return end + 1;
}

size_t Records::split_quoted(std::string_view text) {
  const auto ends_cell = [&](char letter) { return letter == delimiter_ || letter == newline_; };
  const auto is_padding = [&](char letter) {
    return is_space(letter) && letter != newline_ && (letter != delimiter_ || delimiter_ == ' ');
  };
  unquoted_.clear();
  const char* at = text.begin();
  do {
    std::string& cell = unquoted_.emplace_back();
    at = std::find_if_not(at, text.end(), is_padding);
    // Two quotes in a row close the cell and open it again, and stand for one.
    for (bool is_first = true; at != text.end() && *at == '"'; is_first = false) {
      const char* close = std::find(at + 1, text.end(), '"');
      if (close == text.end()) return 0;
      cell.append(is_first ? at + 1 : at, close);
      at = close + 1;
    }
    const char* stop = std::find_if(at, text.end(), ends_cell);
    if (stop == text.end()) return 0;
    pad(cell.append(at, stop));
    at = stop + 1;
  } while (at[-1] != newline_);
  cells_.clear();
  std::ranges::transform(unquoted_, std::back_inserter(cells_), trimmed);
  next_line_ += std::count(text.begin(), at, newline_);
  return at - text.begin();
}

}  // namespace lockstep
