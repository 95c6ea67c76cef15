#include "runtime/data/tables/table_file.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <iterator>
#include <map>

#include "kernels/core/error.hpp"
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

// Writes the blocks, then a summary, then the summary's size. Runs are parsed side by side, each as if it were the
// whole table, and joined in turn. So neither their size nor the number of threads shows in the result.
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

    const Names notes = parser_.notes(tally_);
    if (rows_ == 0) refuse("{} has no rows of data{}", table_.name(), notes.empty() ? "" : " left: " + notes[0]);
    std::vector<Names> labels;
    std::ranges::transform(tally_.codes, std::back_inserter(labels), &LabelCodes::labels);
    const auto summary = nlohmann::json::to_cbor({{"rows", rows_}, {"labels", labels}, {"notes", notes}});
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

}  // namespace

Piece load_table(TableReader& table, const RoleColumns& columns, const CellRules& rules, HostStore& store,
                 int threads) {
  const TableLayout& layout = table.layout();
  const RowParser parser(table, columns, rules);
  const nlohmann::json request{columns,           rules.missing.action, rules.missing.fill,       rules.classes.empty(),
                               rules.categories,  rules.dates,          layout.delimiter,         layout.decimal,
                               layout.title_rows, layout.has_header,    table.counts_empty_rows()};
  const auto blob =
      store.fetch(table.name() + '\0' + request.dump(), table.name(),
                  [&](const HostStore::Append& append) { TableLoader(table, parser).run(append, threads); });
  const auto* end = reinterpret_cast<const uint8_t*>(blob.data.get()) + blob.bytes - sizeof(size_t);
  const auto summary = nlohmann::json::from_cbor(end - read_as<size_t>(end), end);

  std::vector<Names> labels = summary.at("labels");
  Piece piece;
  piece.notes = summary.at("notes");
  piece.may_have_gaps = !piece.notes.empty();
  if (labels.size() > rules.categories.size()) piece.labels = labels.back();
  for (size_t role = 0, start = 0; role < kModelRoles; start += columns[role++].size()) {
    if (columns[role].empty()) continue;
    Column::Format format{table.name(), {summary.at("rows").get<int64_t>()}};
    if (role == kInput || columns[role].size() > 1) {
      format.shape.push_back(std::ssize(columns[role]));
    } else {
      format.name += fmt::format(" ({})", table.column_name(columns[role][0]));
    }
    piece.set.*kRoleColumns[role] = column_of_blocks(format, blob.data, parser.width(), start);
  }
  if (!columns[kFold].empty()) {
    const int64_t rows = summary.at("rows");
    const std::byte* keys = blob.data.get() + ceil_div<size_t>(rows, kBlockRows) * block_bytes(parser.width());
    piece.set.fold = column_of_keys(fmt::format("{} ({})", table.name(), table.column_name(columns[kFold][0])), rows,
                                    {blob.data, reinterpret_cast<const double*>(keys)});
  }
  std::map<size_t, Names> spellings;
  for (size_t i = 0; i < rules.categories.size(); ++i) spellings[rules.categories[i]] = std::move(labels[i]);
  piece.set.input = with_spellings(piece.set.input, std::move(spellings));
  return piece;
}

}  // namespace lockstep
