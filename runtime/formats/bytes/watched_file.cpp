#include "runtime/formats/bytes/watched_file.hpp"

#include <fcntl.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <exception>
#include <map>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

namespace lockstep {
namespace {

constexpr size_t kMostKeptOpen = 16;
constexpr size_t kMostSuspects = 16;
constexpr size_t kMostWatches = 4096;  // all programs of a user share a quota of them

std::atomic<int> files_with_lost_reads = 0;

}  // namespace

// To ask after every file for every batch would slow the loader. So only the first few files are, and the suspects:
// those that inotify says some program has opened, as it must before it writes.
class FileWatcher {
 public:
  // Never destroyed, since a static column may outlive it.
  static FileWatcher& instance() {
    static auto* const kWatcher = new FileWatcher;
    return *kWatcher;
  }

  void add(WatchedFile& file, int opened) {
    const std::scoped_lock lock(mutex_);
    all_.insert(&file);
    if (kept_open_.size() < kMostKeptOpen) file.kept_open_.reset(fdopen(fcntl(opened, F_DUPFD_CLOEXEC, 0), "rb"));
    (file.kept_open_ ? kept_open_ : newcomers_).insert(&file);
  }

  void remove(WatchedFile& file) {
    const std::scoped_lock lock(mutex_);
    for (Files* files : {&all_, &kept_open_, &newcomers_, &suspects_, &passed_over_}) files->erase(&file);
    stop_listening(&file);
    if (!file.has_lost_read_) return;
    --files_with_lost_reads;
    try {
      if (!file.was_reported_) file.check();
    } catch (const std::exception&) {
      unreported_ = std::current_exception();  // what was copied from the file is still in use
    }
  }

  void check_all() {
    const std::scoped_lock lock(mutex_);
    check(all_);
  }

  void check_quickly() {
    const std::scoped_lock lock(mutex_);
    check(files_with_lost_reads > 0 ? all_ : kept_open_);
    for (const WatchedFile* file : newcomers_) listen_to(file);
    check(newcomers_);
    passed_over_.merge(newcomers_);
    find_suspects();
    check(suspects_);
    while (suspects_.size() > kMostSuspects) passed_over_.insert(suspects_.extract(suspects_.begin()));
  }

  // One file at a time, so that the loader does not wait for all of them.
  void check_passed_over() {
    std::unique_lock lock(mutex_);
    const Files files = passed_over_;
    lock.unlock();
    for (const WatchedFile* file : files) {
      const std::scoped_lock again(mutex_);
      try {
        if (passed_over_.contains(file)) file->check_unwritten();
      } catch (const std::exception& error) {
        find_suspects();  // a writer that has only just come did no harm
        if (passed_over_.contains(file))
          fail("{}. Steps since the last checkpoint may have read wrong data, so they are not saved", error.what());
      }
    }
  }

 private:
  using Files = std::set<const WatchedFile*>;

  void check(const Files& files) {
    if (unreported_) std::rethrow_exception(std::exchange(unreported_, nullptr));
    for (const WatchedFile* file : files) file->check();
  }

  // A file that gets no watch is left to check_passed_over().
  void listen_to(const WatchedFile* file) {
    if (!events_) events_.reset(fdopen(inotify_init1(IN_NONBLOCK | IN_CLOEXEC), "rb"));
    if (!events_ || watches_.size() == kMostWatches || watches_.contains(file)) return;
    const int watch = inotify_add_watch(fileno(events_.get()), file->stamp_.path().c_str(), IN_OPEN | IN_MODIFY);
    if (watch >= 0) listeners_[watches_[file] = watch].insert(file);
  }

  void stop_listening(const WatchedFile* file) {
    const auto watch = watches_.extract(file);
    if (!watch) return;
    listeners_.at(watch.mapped()).erase(file);
    if (!listeners_.at(watch.mapped()).empty()) return;
    listeners_.erase(watch.mapped());
    inotify_rm_watch(fileno(events_.get()), watch.mapped());
  }

  // A file is a suspect only once: an event that comes after it was let go may be late.
  void find_suspects() {
    if (watches_.empty()) return;
    constexpr size_t kEventBytes = sizeof(inotify_event);  // a file's own events carry no name
    std::array<int, 64 * kEventBytes / sizeof(int)> words{};
    for (ssize_t bytes = 0; (bytes = read(fileno(events_.get()), words.data(), sizeof(words))) > 0;) {
      for (size_t at = 0; std::cmp_less(at, bytes); at += kEventBytes) {
        const auto found = listeners_.find(words[at / sizeof(int)]);
        for (const WatchedFile* file : found == listeners_.end() ? Files{} : found->second) {
          suspects_.insert(passed_over_.extract(file));
          stop_listening(file);
        }
      }
    }
  }

  std::mutex mutex_;
  Files all_;
  Files kept_open_, newcomers_, suspects_, passed_over_;  // each file is in one
  File events_;
  std::map<const WatchedFile*, int> watches_;
  std::map<int, Files> listeners_;  // two that are one file share a watch
  std::exception_ptr unreported_;
};

WatchedFile::WatchedFile(const std::filesystem::path& path, int opened) : stamp_(path, opened) {
  FileWatcher::instance().add(*this, opened);
}

WatchedFile::~WatchedFile() { FileWatcher::instance().remove(*this); }

void WatchedFile::note_lost_read() {
  if (!has_lost_read_.exchange(true)) ++files_with_lost_reads;
}

void WatchedFile::check_unwritten() const { stamp_.check_unwritten(kept_open_ ? fileno(kept_open_.get()) : -1); }

void WatchedFile::check() const {
  const bool has_lost_read = has_lost_read_;
  if (has_lost_read) was_reported_ = true;
  check_unwritten();
  if (has_lost_read) cannot_read(stamp_.path(), EIO);
}

void check_watched_files() { FileWatcher::instance().check_all(); }
void check_watched_files_quickly() { FileWatcher::instance().check_quickly(); }
void check_no_change_was_overlooked() { FileWatcher::instance().check_passed_over(); }

}  // namespace lockstep
