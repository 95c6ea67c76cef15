// `scale`: measures the ranks that it runs on, or starts mpirun for each of several counts and compares them.
#include <unistd.h>

#include <charconv>
#include <set>
#include <sstream>

#include "comm/world/launcher.hpp"
#include "kernels/core/error.hpp"
#include "kernels/system/files.hpp"
#include "kernels/system/read_errors.hpp"
#include "kernels/system/warnings.hpp"
#include "launch/cli/mpirun.hpp"
#include "launch/run_ranks.hpp"
#include "runtime/formats/words/names.hpp"
#include "runtime/scaling/report.hpp"

namespace lockstep {
namespace {

constexpr int kMostRanks = 1 << 16;

std::set<int> parse_counts(const std::string& list) {
  std::set<int> counts;
  std::istringstream words(list + ",");
  for (std::string word; std::getline(words, word, ',');) {
    int count = 0;
    const char* end = word.data() + word.size();
    if (std::from_chars(word.data(), end, count).ptr != end || count < 1 || count > kMostRanks)
      refuse("--ranks has '{}', but takes numbers from 1 to {} with commas between them, as in 1,2,4", word,
             kMostRanks);
    counts.insert(count);
  }
  return counts;
}

// `batch` of 0 leaves the job's.
Measurement measure_under_mpirun(const World& world, Arguments arguments, int ranks, int64_t batch) {
  fmt::print(stderr, "Timing {} scaling on {} rank(s)\n", batch > 0 ? "weak" : "strong", ranks);
  if (batch > 0) arguments.overrides.push_back(fmt::format("train.batch={}", batch));
  const File output(std::tmpfile());
  if (!output) cannot_write("a temporary file");
  const int code = run_under_mpirun(world, arguments, ranks, {"scale", "--json", "--no-files"}, fileno(output.get()));
  if (code == kBadInput) throw QuietExit{kBadInput};
  if (code != kDone) fail("the run on {} rank(s) ended with exit code {}", ranks, code);
  // Libraries print there too, NCCL when asked to.
  std::istringstream lines(read_file(fmt::format("/proc/self/fd/{}", fileno(output.get()))));
  std::string report;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with('{')) report = line;
  }
  return measurement_from(report);
}

// Before anything is timed. Empty if this rank writes nothing.
std::filesystem::path make_folder(const World& world, const Arguments& arguments) {
  std::filesystem::path folder;
  world.together([&] {
    if (arguments.writes_no_files || !world.is_root()) return;
    folder = arguments.out.empty() ? "scaling" : arguments.out;
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (is_transient(error.value())) cannot_write(folder, error.value());
    if (error) refuse("cannot make the folder {}: {}; name another with --out", folder.string(), error.message());
  });
  return folder;
}

void write_files(const World& world, const Arguments& arguments, const std::filesystem::path& folder,
                 const Scaling& scaling) {
  world.together([&] {
    if (folder.empty()) return;
    write_file(folder / "scaling.json", to_json_text(scaling));
    write_file(folder / "scaling.svg", to_svg(scaling));
    if (!arguments.json) fmt::print("The figures and the plot are in {}\n", folder.string());
  });
}

void compare_counts(const World& world, const Arguments& arguments, const std::set<int>& counts) {
  const int examples = job_of(world, arguments).train.examples();
  const std::filesystem::path folder = make_folder(world, arguments);
  Arguments untraced = arguments;
  untraced.trace.clear();
  Scaling scaling;
  for (const int ranks : counts)
    scaling.strong.push_back(measure_under_mpirun(world, ranks == *counts.rbegin() ? arguments : untraced, ranks, 0));
  for (const int ranks : counts) {
    const int64_t batch = int64_t{scaling.strong.front().batch} * ranks;
    if (batch > examples) {
      warn(fmt::format("weak scaling ends before {} ranks, whose batch of {} is more than the {} examples", ranks,
                       batch, examples));
      break;
    }
    scaling.weak.push_back(ranks == 1 ? scaling.strong.front() : measure_under_mpirun(world, untraced, ranks, batch));
  }
  std::fputs((arguments.json ? to_json_text(scaling) : to_text(scaling)).c_str(), stdout);
  write_files(world, arguments, folder, scaling);
}

}  // namespace

void scale_command(const World& world, const Arguments& arguments) {
  std::set<int> counts;
  world.together([&] {
    if (arguments.rank_counts) counts = parse_counts(*arguments.rank_counts);
    if (!counts.empty() && find_launcher().offers_mpi)
      refuse("--ranks starts mpirun itself; run it without, or leave --ranks out to measure these ranks");
    if (counts.empty() && !arguments.hostfile.empty()) refuse("the hosts of --hostfile need --ranks");
    if (arguments.writes_no_files && !arguments.out.empty()) refuse("give --out or --no-files, not both");
    if (!arguments.emulate) return;
    if (!counts.empty() || world.size() > 1) refuse("--emulate runs on one rank, without --ranks");
    if (*arguments.emulate < 2 || *arguments.emulate > kMostRanks)
      refuse("--emulate is {}, but must be from 2 to {}", *arguments.emulate, kMostRanks);
  });
  if (!counts.empty()) return compare_counts(world, arguments, counts);
  const Job job = job_of(world, arguments);
  const std::filesystem::path folder = make_folder(world, arguments);
  Rank rank(world, arguments.device);
  Measurement point = measure_scaling(rank, job, arguments.emulate.value_or(0));
  point.job = as_utf8(arguments.subject);
  if (world.is_root()) std::fputs((arguments.json ? to_json_text(point) : to_text(point)).c_str(), stdout);
  write_files(world, arguments, folder, {{point}, {}});
}

}  // namespace lockstep
