#include "runtime/formats/arrays/row_writer.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <fcntl.h>
#include <fmt/format.h>
#include <minizip/zip.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <iterator>
#include <set>

#include "kernels/core/error.hpp"
#include "kernels/system/work.hpp"
#include "runtime/formats/arrays/array_header.hpp"
#include "runtime/formats/words/names.hpp"
#include "runtime/formats/words/numbers.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

std::string header_of(const OutputArray& array) {
  constexpr std::array kCodes{"f4", "f8", "i4"};
  return npy_header(array.shape, kCodes.at(static_cast<size_t>(array.type)));
}

class NpyWriter : public RowWriter {
 public:
  NpyWriter(const fs::path& path, const OutputArray& array) : file_(path) { file_.write(header_of(array)); }
  void append(const std::vector<Rows>& rows) override { file_.write(rows[0].data(), rows[0].size()); }
  void commit() override { file_.commit(); }

 private:
  AtomicFile file_;
};

// A zip file holds one member after the other, so all but the first wait in spools.
class NpzWriter : public RowWriter {
 public:
  NpzWriter(const fs::path& path, const std::vector<OutputArray>& arrays) : path_(path), arrays_(arrays), file_(path) {
    zlib_filefunc64_def access;
    fill_fopen64_filefunc(&access);
    access.zopen64_file = [](void*, const void* stream, int) { return const_cast<void*>(stream); };
    access.zclose_file = [](void*, void*) { return 0; };
    zip_.reset(zipOpen2_64(file_.stream(), APPEND_STATUS_CREATE, nullptr, &access));
    if (!zip_) cannot_write(path_);
    for (size_t i = 1; i < arrays.size(); ++i) spools_.emplace_back(path);
    begin(arrays[0]);
  }

  void append(const std::vector<Rows>& rows) override {
    write(rows[0]);
    for (size_t i = 1; i < rows.size(); ++i) spools_[i - 1].write(rows[i]);
  }

  void commit() override {
    std::vector<std::byte> buffer(kPiece);
    for (size_t i = 1; i < arrays_.size(); ++i) {
      check(zipCloseFileInZip(zip_.get()));
      begin(arrays_[i]);
      for (size_t left = arrays_[i].shape[0] * arrays_[i].row_bytes(); left > 0;) {
        const std::span piece(buffer.data(), std::min(left, kPiece));
        spools_[i - 1].read(piece);
        write(piece);
        left -= piece.size();
      }
    }
    check(zipCloseFileInZip(zip_.get()));
    check(zipClose(zip_.release(), nullptr));
    file_.commit();
  }

 private:
  static constexpr size_t kPiece = size_t{1} << 20U;

  void begin(const OutputArray& array) {
    constexpr int kStored = 0, kZip64 = 1;
    constexpr uLong kNameIsUtf8 = 1U << 11U;
    zip_fileinfo info{};
    info.tmz_date.tm_mday = 1;
    info.tmz_date.tm_year = 1980;  // the earliest date, so that equal outputs are equal files
    check(zipOpenNewFileInZip4_64(zip_.get(), (as_utf8(array.name) + ".npy").c_str(), &info, nullptr, 0, nullptr, 0,
                                  nullptr, kStored, 0, 0, 0, 0, 0, nullptr, 0, 0, kNameIsUtf8, kZip64));
    const std::string header = header_of(array);
    write(std::as_bytes(std::span(header)));
  }

  void write(Rows bytes) {
    for (size_t at = 0; at < bytes.size(); at += kPiece)
      check(zipWriteInFileInZip(zip_.get(), &bytes[at], static_cast<unsigned>(std::min(bytes.size() - at, kPiece))));
    note_work();
  }

  void check(int status) const {
    if (status != ZIP_OK || std::ferror(file_.stream()) != 0) cannot_write(path_);
  }

  fs::path path_;
  std::vector<OutputArray> arrays_;
  AtomicFile file_;
  std::unique_ptr<void, int (*)(zipFile)> zip_{nullptr, [](zipFile zip) { return zipClose(zip, nullptr); }};
  std::vector<Spool> spools_;
};

// A spreadsheet would run text that starts like a formula, unless an apostrophe comes first.
std::string as_cell(std::string text) {
  if (text.find_first_of("=+-@\t\r") == 0 && !is_number(text)) text = fmt::format("'{}", text);
  if (text.find_first_of(",;\t\"\r\n") == std::string::npos) return text;
  return '"' + boost::replace_all_copy(text, "\"", "\"\"") + '"';
}

class CsvWriter : public RowWriter {
 public:
  CsvWriter(const fs::path& path, const std::vector<OutputArray>& arrays, KeptColumns kept)
      : arrays_(arrays), kept_(std::move(kept)), file_(path) {
    add_text(kept_.names);
    std::set<std::string> taken(kept_.names.begin(), kept_.names.end());
    for (const OutputArray& array : arrays) {
      for (int64_t i = 0; i < array.row_elements(); ++i) {
        std::string name = array.column_name(i);
        while (!taken.insert(name).second) name.insert(0, "predicted_");
        add_text({name});
      }
    }
    end_line();
  }

  void append(const std::vector<Rows>& rows) override {
    using enum OutputArray::Type;
    for (size_t row = 0; row < rows[0].size() / arrays_[0].row_bytes(); ++row) {
      if (!kept_.names.empty()) add_text(kept_.next_row());
      for (size_t i = 0; i < rows.size(); ++i) {
        const Rows cells = rows[i].subspan(row * arrays_[i].row_bytes(), arrays_[i].row_bytes());
        if (arrays_[i].type == float32) add_numbers<float>(cells);
        if (arrays_[i].type == float64) add_numbers<double>(cells);
        if (arrays_[i].type == int32) add_numbers<int32_t>(cells);
      }
      end_line();
    }
  }

  void commit() override { file_.commit(); }

 private:
  void add_text(const Names& cells) {
    for (const std::string& cell : cells) line_ += as_cell(cell) + ',';
  }

  template <class Number>
  void add_numbers(Rows bytes) {
    const std::span numbers(reinterpret_cast<const Number*>(bytes.data()), bytes.size() / sizeof(Number));
    fmt::format_to(std::back_inserter(line_), "{},", fmt::join(numbers, ","));
  }

  void end_line() {
    line_.back() = '\n';
    file_.write(line_);
    line_.clear();
  }

  std::vector<OutputArray> arrays_;
  KeptColumns kept_;
  AtomicFile file_;
  std::string line_;
};

}  // namespace

std::unique_ptr<RowWriter> RowWriter::open(const fs::path& path, const std::vector<OutputArray>& arrays,
                                           KeptColumns kept) {
  const std::string kind = path.extension().string();
  if (kind == ".csv") return std::make_unique<CsvWriter>(path, arrays, std::move(kept));
  if (kind != ".npy" && kind != ".npz") refuse("the output {} must end in .npy, .npz or .csv", path.string());
  if (!kept.names.empty()) refuse("a {} file cannot keep columns of the input; let the output end in .csv", kind);
  const Names names = names_of_parts(arrays);
  if (std::set(names.begin(), names.end()).size() < names.size())
    refuse("two of the arrays {} have one name; let the output end in .csv", listed(names));
  if (kind == ".npz") return std::make_unique<NpzWriter>(path, arrays);
  if (arrays.size() > 1)
    refuse("a .npy file holds one array, but there are {}; let the output end in .npz or .csv", listed(names));
  return std::make_unique<NpyWriter>(path, arrays[0]);
}

Spool::Spool(fs::path output) : output_(std::move(output)) {
  std::string name = output_.string() + ".XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor >= 0) file_.reset(fdopen(descriptor, "w+b"));
  if (!file_ || unlink(name.c_str()) != 0) cannot_write(output_);
}

void Spool::write(std::span<const std::byte> bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), bytes.size(), 1, file_.get()) != 1) cannot_write(output_);
  note_work();
}

void Spool::read(std::span<std::byte> bytes) {
  if (!std::exchange(is_reading_, true) && std::fseek(file_.get(), 0, SEEK_SET) != 0) cannot_write(output_);
  if (std::fread(bytes.data(), bytes.size(), 1, file_.get()) != 1) cannot_write(output_);
}

}  // namespace lockstep
