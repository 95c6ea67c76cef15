#include "runtime/formats/arrays/token_file.hpp"

#include <boost/endian/conversion.hpp>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "kernels/core/error.hpp"
#include "kernels/system/files.hpp"
#include "runtime/formats/bytes/mapped_file.hpp"

namespace lockstep {
namespace {

constexpr size_t kHeaderBytes = 1024;
constexpr size_t kLeastSample = 256, kMostSample = 4096;

// The header of llm.c is 256 words of 32 bits. The first two name the format, and the third counts the tokens.
struct HeaderKind {
  uint32_t magic, version;
  int token_bytes;
};
constexpr std::array<HeaderKind, 2> kHeaderKinds{{{20240520, 1, 2}, {20240801, 7, 4}}};

uint32_t word_at(std::string_view bytes, size_t index) {
  return boost::endian::load_little_u32(reinterpret_cast<const unsigned char*>(&bytes[4 * index]));
}

// Returns the size of a token, or 0 for a file without such a header.
int check_header(std::string_view bytes, const std::string& name) {
  if (bytes.size() < 8) return 0;
  const auto* kind = std::ranges::find(kHeaderKinds, word_at(bytes, 0), &HeaderKind::magic);
  if (kind == kHeaderKinds.end()) return 0;
  if (word_at(bytes, 1) != kind->version)
    refuse("{} has a header of llm.c in version {}; version {} is known", name, word_at(bytes, 1), kind->version);
  if (bytes.size() < kHeaderBytes) refuse("{} is truncated within its header; copy or save it again", name);
  if (const size_t count = word_at(bytes, 2); count * kind->token_bytes != bytes.size() - kHeaderBytes) {
    refuse("{} is damaged: its header promises {} tokens of {} bytes, but {} bytes follow; copy or save it again", name,
           count, kind->token_bytes, bytes.size() - kHeaderBytes);
  }
  return kind->token_bytes;
}

// Read as narrower tokens, such a file would train on a text in which every other token is 0.
void check_is_not_int64(std::string_view bytes, const std::string& name) {
  constexpr size_t kLeastTokens = 8;  // other than 0, which is the same in any width
  size_t tokens = 0;
  for (size_t i = 0; i < std::min(bytes.size(), kMostSample) / 8; ++i) {
    if (word_at(bytes, 2 * i + 1) != 0) return;
    if (word_at(bytes, 2 * i) != 0) ++tokens;
  }
  if (tokens >= kLeastTokens && bytes.size() % 8 == 0)
    refuse("{} looks like tokens of 64 bits; set `dtype` to int64, or to uint16 or uint32 if they are not", name);
}

// Such files would read as valid tokens of 16 bits, and train to nonsense.
void check_looks_like_uint16(std::string_view bytes, const std::string& name) {
  const std::string_view sample = bytes.substr(0, kMostSample);
  if (sample.size() < kLeastSample) return;
  if (std::ranges::all_of(sample, [](unsigned char byte) { return byte >= ' ' || (byte >= '\t' && byte <= '\r'); }))
    refuse("{} looks like text; give it as `text`, or set `dtype` if it does hold tokens", name);
  uint32_t bits = 0;
  for (size_t i = 0; i < sample.size() / 4; ++i) bits |= word_at(sample, i);
  constexpr uint32_t kLargeVocabulary = 1U << 19U;
  if (bits < kLargeVocabulary && (bits & 0xFFFFU) >= kLargeVocabulary >> 16U)
    refuse("{} looks like tokens of more than 16 bits; set `dtype` to uint32, or to uint16 if they are not", name);
}

Array flat_array(const std::filesystem::path& path) {
  Array array = Array::of_file(path);
  if (array.header.shape.size() != 1 || !array.header.encoding.is_integer()) {
    refuse("{} of shape {} is no flat array of integers; save the tokens with ravel() and astype('uint32')", array.name,
           to_text(array.header.shape));
  }
  return array;
}

}  // namespace

Array map_token_file(const std::filesystem::path& path, int raw_bytes) {
  const std::string name = path.string();
  const auto whole = std::make_shared<const MappedFile>(path, fileno(open_to_read(path).get()));
  const size_t size = whole->size();
  if (size == 0) refuse("{} is empty", name);
  const std::string_view bytes(reinterpret_cast<const char*>(whole->data()), size);
  // Bare tokens may start with any bytes, so short marks are not trusted.
  if (path.extension() == ".gz") refuse("{} is gzipped; gunzip it, so that it can be mapped", name);
  if (bytes.starts_with("\x93NUMPY") || path.extension() == ".npy") return flat_array(path);
  if (bytes.starts_with("\x89HDF\r\n") || (bytes.starts_with("PK\3\4") && path.extension() != ".bin"))
    refuse("{} is an archive; save its tokens with numpy.save or tofile", name);

  const int stated = check_header(bytes, name);
  if (stated == 0 && raw_bytes == 0) {
    check_is_not_int64(bytes, name);
    check_looks_like_uint16(bytes, name);
  }
  const int token_bytes = stated != 0 ? stated : std::max(raw_bytes, 2);
  const size_t start = stated != 0 ? kHeaderBytes : 0;
  const bool is_signed = token_bytes == 8;
  if (size % token_bytes != 0)
    refuse("{} has {} bytes, which are no whole number of {}int{} tokens; check `dtype`", name, size,
           is_signed ? "" : "u", 8 * token_bytes);
  return {name,
          {{is_signed ? Encoding::Kind::signed_integer : Encoding::Kind::unsigned_integer, token_bytes},
           {static_cast<int64_t>((size - start) / token_bytes)}},
          {whole, whole->data() + start},
          static_cast<size_t>(token_bytes)};
}

void expect_scattered_reads(const Array& tokens) {
  const size_t into_page = reinterpret_cast<uintptr_t>(tokens.data.get()) % sysconf(_SC_PAGESIZE);
  auto* page = const_cast<std::byte*>(tokens.data.get()) - into_page;
  if (madvise(page, into_page + tokens.header.data_bytes(), MADV_RANDOM) != 0)
    fail("cannot advise on reading {}: {}", tokens.name, std::strerror(errno));
}

}  // namespace lockstep
