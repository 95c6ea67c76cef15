#include "kernels/cuda/cache.hpp"

#include <cstdlib>

#include "tests/support/checks.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep::test {
namespace {

class Variable {
 public:
  Variable(const char* name, const std::string& value) : name_(name) {
    if (const char* earlier = std::getenv(name)) earlier_ = earlier;
    setenv(name, value.c_str(), 1);
  }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { earlier_ ? setenv(name_, earlier_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> earlier_;
};

TEST(Cache, LiesInTheHomeFolderIfItsVariableIsEmpty) {
  const Scratch folder;
  const Variable cache("XDG_CACHE_HOME", ""), home("HOME", folder.path());
  write_to_cache("entry", "content");
  EXPECT_EQ(folder.read(".cache/lockstep/entry"), "content");
  EXPECT_EQ(read_from_cache("entry"), "content");
}

TEST(Cache, TakesWhatItCannotReadOrWriteAsMissing) {
  const Scratch folder;
  const Variable cache("XDG_CACHE_HOME", folder.path());
  std::filesystem::create_directories(folder / "lockstep/entry/inside");
  write_to_cache("entry", "content");
  EXPECT_EQ(read_from_cache("entry"), std::nullopt);
  EXPECT_EQ(read_from_cache("absent"), std::nullopt);
}

}  // namespace
}  // namespace lockstep::test
