#include "runtime/formats/tables/records.hpp"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <bit>
#include <utility>

#include "runtime/formats/words/numbers.hpp"

namespace lockstep {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kMaskLetters = 64;
static_assert(kRowPadding >= kMaskLetters && kRowPadding >= kCellPadding);

std::string_view trimmed(std::string_view cell) {
  while (!cell.empty() && Separators::is_space(cell.front())) cell.remove_prefix(1);
  while (!cell.empty() && Separators::is_space(cell.back())) cell.remove_suffix(1);
  return cell;
}

// A bit for each of the kMaskLetters letters from `start` on that is `wanted`.
uint64_t mask_of(const char* start, char wanted) {
  uint64_t mask = 0;
#ifdef __SSE2__
  for (size_t at = 0; at < kMaskLetters; at += sizeof(__m128i)) {
    const __m128i letters = _mm_loadu_si128(reinterpret_cast<const __m128i*>(start + at));
    mask |= static_cast<uint64_t>(_mm_movemask_epi8(_mm_cmpeq_epi8(letters, _mm_set1_epi8(wanted)))) << at;
  }
#else
  for (size_t at = 0; at < kMaskLetters; ++at) mask |= static_cast<uint64_t>(start[at] == wanted) << at;
#endif
  return mask;
}

}  // namespace

Records::Records(const std::filesystem::path& path, Separators separators, size_t run_bytes)
    : file_(std::make_unique<RowCutter>(path, separators, run_bytes)), separators_(file_->separators()) {}

bool Records::next() {
  do {
    line_ = next_line_;
    if (rest_.empty()) {
      if (!file_) return false;
      if (!file_->next(run_)) {
        check_end(line_);
        return false;
      }
      rest_ = run_.text();
    }
    split();
  } while (std::ranges::all_of(cells(), &std::string_view::empty) && empty_rows_ != EmptyRows::all &&
           (empty_rows_ == EmptyRows::none || cell_count_ == 1));
  return true;
}

bool Records::take(RowRun& run) {
  if (rest_.empty()) return file_->next(run);
  run.assign(std::exchange(rest_, {}));
  return true;
}

void Records::split() {
  cell_count_ = 0;
  std::string_view row = rest_.substr(0, rest_.find(separators_.newline));
  if (row.find('"') != kNowhere) return split_quoted();
  rest_.remove_prefix(row.size() + 1);
  ++next_line_;
  if (separators_.delimiter == ' ') return split_at_spaces(row);
  if (row.ends_with('\r')) row.remove_suffix(1);
  split_at_delimiters(row);
  if (row.find(' ') != kNowhere || row.find('\r') != kNowhere ||
      (separators_.delimiter != '\t' && row.find('\t') != kNowhere)) {
    std::ranges::transform(cells(), cells_.begin(), trimmed);
  }
}

std::string_view* Records::room_for(size_t cells) {
  if (cells_.size() < cell_count_ + cells) cells_.resize(cell_count_ + cells);
  return &cells_[cell_count_];
}

void Records::split_at_spaces(std::string_view row) {
  for (size_t stop = 0; stop != kNowhere; row.remove_prefix(stop + 1), ++cell_count_) {
    row = trimmed(row);
    stop = row.find_first_of(" \t");
    *room_for(1) = trimmed(row.substr(0, stop));
  }
}

void Records::split_at_delimiters(std::string_view row) {
  const char* start = row.begin();
  for (size_t at = 0; at < row.size(); at += kMaskLetters) {
    uint64_t stops = mask_of(&row[at], separators_.delimiter);
    if (row.size() - at < kMaskLetters) stops &= (uint64_t{1} << (row.size() - at)) - 1;
    std::string_view* cell = room_for(kMaskLetters);
    for (; stops != 0; stops &= stops - 1) {
      const char* stop = &row[at] + std::countr_zero(stops);
      *cell++ = {std::exchange(start, stop + 1), stop};
    }
    cell_count_ = cell - cells_.data();
  }
  *room_for(1) = {start, row.end()};
  ++cell_count_;
}

void Records::split_quoted() {
  unquoted_.clear();
  const char* at = rest_.begin();
  do {
    *room_for(1) = trimmed(read_cell(at));
    ++cell_count_;
  } while (*at++ != separators_.newline);
  next_line_ += std::count(rest_.begin(), at, separators_.newline);
  rest_ = {at, rest_.end()};
}

// A run holds whole rows, so each search ends within it.
std::string_view Records::read_cell(const char*& at) {
  const auto pass_until = [&](const auto& is_found) {
    const char* start = std::exchange(at, std::find_if(at, rest_.end(), is_found));
    return std::string_view(start, at);
  };
  const auto ends_cell = [&](char letter) { return separators_.ends_cell(letter); };
  pass_until([&](char letter) { return !separators_.is_padding(letter); });
  if (*at != '"') return pass_until(ends_cell);
  const char* next_quote = std::find(at + 1, rest_.end(), '"');
  if (next_quote < rest_.end() && ends_cell(next_quote[1]) && static_cast<size_t>(next_quote - at) < kLongestQuote)
    return {std::exchange(at, next_quote + 1) + 1, next_quote};

  const size_t quoted = separators_.quoted_size({at, rest_.end()}, true).value_or(1);
  if (quoted == 1) return pass_until(ends_cell);
  std::string& cell = unquoted_.emplace_back();
  for (size_t i = 1; i + 1 < quoted; i += at[i] == '"' ? 2 : 1) cell += at[i];
  at += quoted;
  const size_t size = cell.append(pass_until(ends_cell)).size();
  return std::string_view(cell.append(kCellPadding, ' ')).substr(0, size);
}

}  // namespace lockstep
