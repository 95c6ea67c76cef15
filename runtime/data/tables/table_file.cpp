#include "runtime/data/tables/table_file.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <iterator>
#include <map>

#include "kernels/core/error.hpp"
#include "runtime/data/columns/views.hpp"
#include "runtime/data/labels/categories.hpp"
#include "runtime/data/labels/keys.hpp"
#include "runtime/data/tables/table_blocks.hpp"

namespace lockstep {
namespace {

// A run of rows on its way from text to blocks.
struct Run {
  RowRun text;
  std::vector<double> storage;
  std::span<double> values;  // in `storage`
  Tally tally;
  TableReader::Progress size;
  bool is_refused = false;
  std::vector<double> first_block;  // which earlier runs began
  std::vector<std::byte> blocks;
};

// Writes the blocks, the keys, the fates, a summary, and the summary's size. Runs are parsed side by side, each as if
// it were the whole table, and joined in turn. So neither their size nor the number of threads shows in the result.
class TableLoader {
 public:
  TableLoader(TableReader& table, const RowParser& parser)
      : table_(table), parser_(parser), width_(parser.width()), behind_(table.progress()), tally_(parser.new_tally()) {}

  void run(const HostStore::Append& append, int threads) {
    const auto store = [&](Run& run) {
      if (!run.blocks.empty()) append(run.blocks);
      if (block_bytes(width_) > kRunBytes) run.blocks = std::vector<std::byte>();  // too large to keep for each run
    };
    run_pipeline<Run>([&](Run& run) { return table_.take(run.text); },
                      {{Order::any, [&](Run& run) { parse_alone(run); }},
                       {Order::in_turn, [&](Run& run) { join(run); }},
                       {Order::any, [&](Run& run) { pack(run); }},
                       {Order::in_turn, store}},
                      threads);
    table_.check_end(behind_);
    Run last;
    last.values = open_block_;
    pack(last);
    store(last);
    if (!tally_.keys.empty()) append(std::as_bytes(std::span(tally_.keys)));
    if (!tally_.fates.empty()) append(std::as_bytes(std::span(tally_.fates)));

    const Names notes = parser_.notes(tally_);
    if (rows_ == 0 && std::ranges::count(tally_.fates, Fate::unselected) == 0)
      refuse("{} has no rows of data{}", table_.name(), notes.empty() ? "" : " left: " + notes[0]);
    std::vector<Names> labels;
    std::ranges::transform(tally_.codes, std::back_inserter(labels), &LabelCodes::labels);
    const auto summary = nlohmann::json::to_cbor({{"rows", rows_},
                                                  {"keys", tally_.keys.size()},
                                                  {"fates", tally_.fates.size()},
                                                  {"labels", labels},
                                                  {"notes", notes}});
    append(std::as_bytes(std::span(summary)));
    const std::array size{summary.size()};
    append(std::as_bytes(std::span(size)));
  }

 private:
  void parse(Run& run, TableReader::Progress behind, Tally& tally) const {
    TableReader rows = table_.of_run(run.text, behind);
    run.values = parser_.parse(rows, tally, run.storage);
    run.size = {rows.progress().lines - behind.lines, rows.progress().rows - behind.rows};
  }

  void parse_alone(Run& run) const {
    run.tally = parser_.new_tally();
    run.is_refused = false;
    try {
      parse(run, {}, run.tally);
    } catch (const InputError&) {
      run.is_refused = true;
    }
  }

  void join(Run& run) {
    // A message needs its line and row, which are only known now.
    if (run.is_refused || (run.tally.faults > 0 && tally_.faults == 0)) {
      parse(run, behind_, tally_);
    } else {
      tally_.faults += run.tally.faults;
      tally_.fates.insert(tally_.fates.end(), run.tally.fates.begin(), run.tally.fates.end());
      tally_.keys.insert(tally_.keys.end(), run.tally.keys.begin(), run.tally.keys.end());
      for (size_t i = 0; i < tally_.codes.size(); ++i) recode(run, i);
    }
    behind_ = {behind_.lines + run.size.lines, behind_.rows + run.size.rows};
    rows_ += run.values.size() / width_;
    keep_whole_blocks(run);
  }

  // From the run's own codes to the table's.
  void recode(Run& run, size_t coded) {
    std::vector<int> codes;
    for (const std::string& label : run.tally.codes[coded].labels())
      codes.push_back(tally_.codes[coded].code_of(label));
    for (size_t at = parser_.coded_places()[coded]; at < run.values.size(); at += width_)
      run.values[at] = codes[static_cast<size_t>(run.values[at])];
  }

  // The run's first rows go to fill the open block, and its last ones open the next.
  void keep_whole_blocks(Run& run) {
    const size_t block = kBlockRows * width_;
    const auto first = run.values.first(std::min(block - open_block_.size(), run.values.size()));
    open_block_.insert(open_block_.end(), first.begin(), first.end());
    const auto rest = run.values.subspan(first.size());
    run.values = rest.first(rest.size() / block * block);
    if (open_block_.size() == block) run.first_block = std::exchange(open_block_, {run.values.end(), rest.end()});
  }

  void pack(Run& run) const {
    const std::vector<double> first = std::exchange(run.first_block, {});
    run.blocks.resize(ceil_div(first.size() + run.values.size(), kBlockRows * width_) * block_bytes(width_));
    write_blocks(run.values, width_, write_blocks(first, width_, run.blocks.data()));
  }

  TableReader& table_;
  const RowParser& parser_;
  size_t width_;
  // Of the runs that were joined.
  TableReader::Progress behind_;
  size_t rows_ = 0;
  Tally tally_;
  std::vector<double> open_block_;
};

// All that the parsed table depends on.
std::string request_for(const TableReader& table, const std::vector<TablePart>& parts, const RowRules& rules,
                        const RowParser& parser) {
  const TableLayout& layout = table.layout();
  nlohmann::json request{rules.missing.action,   rules.missing.fill,       rules.keeps_unselected, parser.key_columns(),
                         rules.time.has_value(), layout.delimiter,         layout.decimal,         layout.title_rows,
                         layout.has_header,      table.counts_empty_rows()};
  for (const TablePart& part : parts)
    request.push_back({part.columns, part.classes.empty(), part.categories, part.dates});
  return table.name() + '\0' + request.dump() + rules.definitions.recipe(parser.worked_out());
}

// What TableLoader wrote.
class ParsedTable {
 public:
  ParsedTable(const TableReader& table, const RowParser& parser, const HostStore::Blob& blob)
      : table_(table), parser_(parser), data_(blob.data) {
    const auto* end = reinterpret_cast<const uint8_t*>(data_.get()) + blob.bytes - sizeof(size_t);
    const auto summary = nlohmann::json::from_cbor(end - read_as<size_t>(end), end);
    rows_ = summary.at("rows");
    key_count_ = summary.at("keys");
    labels_ = summary.at("labels");
    notes_ = summary.at("notes");
    keys_ = reinterpret_cast<const double*>(data_.get() +
                                            ceil_div<size_t>(rows_, kBlockRows) * block_bytes(parser.width()));
    fates_ = {reinterpret_cast<const Fate*>(keys_ + key_count_), summary.at("fates").get<size_t>()};
  }

  const Names& notes() const { return notes_; }

  // The part whose columns start at `place`, which it moves past them.
  Piece piece_of(const TablePart& part, const RowRules& rules, size_t& place) const {
    Piece piece{.may_have_gaps = !notes_.empty(), .fates = {fates_.begin(), fates_.end()}};
    if (rules.series) piece.series = keys_of(*rules.series);
    if (rules.time) piece.time = keys_of(*rules.time);
    if (rows_ == 0) return piece;
    std::map<size_t, Names> spellings;
    for (const size_t category : part.categories) spellings[category] = labels_at(place + category);
    for (size_t role = 0; role < kModelRoles; place += part.columns[role++].size()) {
      const std::vector<size_t>& columns = part.columns[role];
      if (columns.empty()) continue;
      Column::Format format{name_of(columns[0]), {rows_}};
      if (role == kInput || columns.size() > 1) format = {table_.name(), {rows_, std::ssize(columns)}};
      piece.set.*kRoleColumns[role] = column_of_blocks(format, data_, parser_.width(), place);
      if (role == kTarget) piece.labels = labels_at(place);
    }
    piece.set.input = with_spellings(piece.set.input, std::move(spellings));
    if (part.columns[kFold].empty()) return piece;
    piece.set.fold = keys_of(part.columns[kFold][0]);
    if (piece.set.fold->examples() > rows_)
      piece.set.fold = select({.fold = piece.set.fold}, rows_present(piece.fates, rules.keeps_unselected)).fold;
    return piece;
  }

 private:
  std::string name_of(size_t column) const {
    return fmt::format("{} ({})", table_.name(), parser_.column_name(table_, column));
  }

  Names labels_at(size_t place) const {
    const auto found = std::ranges::find(parser_.coded_places(), place);
    return found == parser_.coded_places().end() ? Names{} : labels_[found - parser_.coded_places().begin()];
  }

  ColumnPtr keys_of(size_t column) const {
    const std::vector<size_t>& all = parser_.key_columns();
    return column_of_keys(name_of(column), key_count_ / std::ssize(all),
                          {data_, keys_ + (std::ranges::find(all, column) - all.begin())}, all.size());
  }

  const TableReader& table_;
  const RowParser& parser_;
  std::shared_ptr<const std::byte> data_;
  int64_t rows_ = 0, key_count_ = 0;
  std::vector<Names> labels_;
  Names notes_;
  const double* keys_ = nullptr;
  std::span<const Fate> fates_;
};

}  // namespace

std::vector<int> rows_present(std::span<const Fate> fates, bool keeps_unselected) {
  std::vector<int> rows;
  for (int row = 0; row < std::ssize(fates); ++row) {
    if (fates[row] == Fate::kept || (fates[row] == Fate::unselected && keeps_unselected)) rows.push_back(row);
  }
  return rows;
}

int Piece::examples() const {
  for (const auto role : kRoleColumns) {
    if (set.*role) return (set.*role)->examples();
  }
  return 0;
}

void Piece::narrow(const std::vector<int>& kept) {
  if (kept.empty()) {
    set = {};
    return;
  }
  const ColumnPtr input = set.input;
  set = select(set, kept);
  if (input) set.input = with_spellings_in_use(input, set.input);
  if (labels.empty()) return;
  const Column& target = *set.target;
  LabelCodes in_use(target.name());
  std::vector<float> codes = target.values(0, target.examples());
  for (float& code : codes) code = static_cast<float>(in_use.code_of(labels[static_cast<size_t>(code)]));
  labels = in_use.labels();
  set.target = array_in_memory(target.format().shape, std::move(codes), target.name());
}

std::vector<Piece> load_table(TableReader& table, const std::vector<TablePart>& parts, const RowRules& rules,
                              HostStore& store, int threads) {
  const RowParser parser(table, parts, rules);
  const ParsedTable parsed(
      table, parser,
      store.fetch(request_for(table, parts, rules, parser), table.name(),
                  [&](const HostStore::Append& append) { TableLoader(table, parser).run(append, threads); }));
  std::vector<Piece> pieces;
  pieces.reserve(parts.size());
  for (size_t place = 0; const TablePart& part : parts) pieces.push_back(parsed.piece_of(part, rules, place));
  pieces[0].notes = parsed.notes();
  return pieces;
}

}  // namespace lockstep
