#include "runtime/formats/tables/row_cutter.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/core/error.hpp"
#include "kernels/core/spec.hpp"

namespace lockstep {
namespace {

constexpr size_t kChunkBytes = size_t{256} << 10U, kLongestRow = size_t{4} << 20U;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr size_t kNotFound = std::string_view::npos;

// Anywhere but at a cell's start, a quote is a letter like any other.
bool starts_cell(std::string_view text, size_t at, Separators separators) {
  while (at > 0 && !separators.ends_cell(text[at - 1]) && separators.is_padding(text[at - 1])) --at;
  return at == 0 || separators.ends_cell(text[at - 1]);
}

// The size of the whole rows in `text`, which starts with a row. It leaps from quote to quote.
size_t whole_rows(std::string_view text, Separators separators, bool is_complete) {
  size_t whole = 0;
  for (size_t at = 0; at < text.size();) {
    const size_t quote = std::min(text.find('"', at), text.size());
    if (const void* last = memrchr(&text[at], separators.newline, quote - at))
      whole = static_cast<const char*>(last) - text.data() + 1;
    at = quote + 1;
    if (quote < text.size() && starts_cell(text, quote, separators))
      at = quote + separators.quoted_size(text.substr(quote), is_complete).value_or(text.size());
  }
  return whole;
}

// The size of whole `rows` without the blank lines at their end.
size_t up_to_blank_end(std::string_view rows, Separators separators) {
  const auto last = std::ranges::find_if(rows.rbegin(), rows.rend(), [&](char letter) {
    return letter != separators.newline && !separators.is_padding(letter);
  });
  return last == rows.rend() ? 0 : rows.find(separators.newline, rows.rend() - last) + 1;
}

}  // namespace

std::optional<size_t> Separators::quoted_size(std::string_view text, bool is_complete) const {
  const std::string_view reach = knows_stray_quotes ? text.substr(0, kLongestQuote) : text;
  size_t close = reach.find('"', 1);
  // Two quotes in a row stand for one.
  while (close != kNotFound && close + 1 < text.size() && text[close + 1] == '"') close = reach.find('"', close + 2);
  if (close == kNotFound)
    return knows_stray_quotes && (is_complete || reach.size() < text.size()) ? std::optional<size_t>(1) : std::nullopt;
  size_t next = close + 1;
  while (next < text.size() && !ends_cell(text[next]) && is_padding(text[next])) ++next;
  if (next == text.size()) return std::nullopt;
  const bool is_stray = !ends_cell(text[next]) && knows_stray_quotes && text.find(newline) < close;
  return is_stray ? 1 : close + 1;
}

void RowRun::assign(std::string_view rows) {
  size = 0;
  std::ranges::copy(rows, room_for(rows.size()));
  size = rows.size();
}

char* RowRun::room_for(size_t bytes) {
  storage.resize(std::max(storage.size(), size + bytes + kRowPadding));
  return &storage[size];
}

RowCutter::RowCutter(const std::filesystem::path& path, Separators separators, size_t run_bytes)
    : source_(path), separators_(separators), run_bytes_(run_bytes) {
  const std::string start = ByteSource(path).read_some(kChunkBytes);
  if (start.find('\0') != kNotFound)
    refuse("{} is not UTF-8 text, .npy, .npz, HDF5 or IDX; if it is a table, save it as CSV in UTF-8", source_.name());
  if (start.starts_with(kByteOrderMark)) source_.read(kByteOrderMark.size());
  if (start.find('\n') == kNotFound && start.find('\r') != kNotFound) separators_.newline = '\r';
}

bool RowCutter::next(RowRun& run) {
  run.assign(unfinished_);
  size_t whole = 0;
  while ((whole == 0 || run.size < run_bytes_) && run.size - whole <= kLongestRow && !has_ended_ && !read_error_) {
    read_more(run);
    const std::string_view rest = run.text().substr(whole);
    const std::string_view rows = rest.substr(0, whole_rows(rest, separators_, has_ended_));
    // Blank lines wait for the row that follows them, unless there are very many.
    whole += rest.size() > kLongestRow ? rows.size() : up_to_blank_end(rows, separators_);
  }
  unfinished_ = run.text().substr(whole);
  run.size = whole;
  return whole > 0;
}

void RowCutter::read_more(RowRun& run) {
  const size_t wanted = std::min(run_bytes_, kChunkBytes);
  char* room = run.room_for(wanted);
  try {
    const size_t got = source_.fill(room, wanted);
    has_ended_ = got == 0;
    if (has_ended_) *room = separators_.newline;
    run.size += has_ended_ ? 1 : got;
  } catch (const InputError&) {
    read_error_ = std::current_exception();
  }
}

void RowCutter::check_end(int64_t line) const {
  if (read_error_) std::rethrow_exception(read_error_);
  if (unfinished_.find_first_not_of(" \t\r\n") == kNotFound) return;
  if (has_ended_) refuse("{}, line {}: a quote opens and never closes; close or remove it", source_.name(), line);
  refuse("{}, line {}: the row is past the limit of {}; is a quote left open?", source_.name(), line,
         bytes_to_text(kLongestRow));
}

}  // namespace lockstep
