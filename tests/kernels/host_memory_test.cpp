#include "kernels/system/host_memory.hpp"

#include "tests/recovery/runs.hpp"

namespace lockstep::test {
namespace {

// /proc and /sys as a kernel would show them.
class Cgroups : public testing::Test {
 protected:
  void write(const std::string& file, const std::string& content) const { root_.write(file, content + "\n"); }
  std::optional<size_t> free_bytes() const { return cgroup_free_bytes(root_.path()); }

  Scratch root_;
};

TEST_F(Cgroups, OfVersion2GiveTheLeastThatAnyLevelHasLeft) {
  EXPECT_EQ(free_bytes(), std::nullopt);
  write("proc/self/mountinfo",
        "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
        "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate");
  write("proc/self/cgroup", "0::/system.slice/slurmstepd.scope/job_7/step_0/user/task_3");
  const std::string job = "sys/fs/cgroup/system.slice/slurmstepd.scope/job_7/";
  write(job + "step_0/user/task_3/memory.max", "max");
  write(job + "step_0/user/task_3/memory.current", "50");
  EXPECT_EQ(free_bytes(), std::nullopt);

  write(job + "step_0/user/memory.max", "8000");
  write(job + "step_0/user/memory.current", "1000");
  EXPECT_EQ(free_bytes(), 7000U);

  // Another step has filled the job's cache. Shared memory counts among the files, but cannot be dropped.
  write(job + "memory.max", "10000");
  write(job + "memory.current", "9900");
  write(job + "memory.stat",
        "anon 3000\nfile 6800\nshmem 800\ninactive_file 4000\nactive_file 2000\nslab_reclaimable 100");
  EXPECT_EQ(free_bytes(), 6200U);
  write(job + "memory.high", "3000");
  EXPECT_EQ(free_bytes(), 0U);
}

TEST_F(Cgroups, OfVersion1AreFoundBesideOtherControllersAndInAContainer) {
  const std::string mounts =
      "31 25 0:27 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
      "33 25 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
      "32 25 0:28 {} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory";
  write("proc/self/mountinfo", fmt::format(fmt::runtime(mounts), "/"));
  write("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/slurm/uid_0/job_7/step_0\n0::/");
  const std::string top = "sys/fs/cgroup/memory/", job = top + "slurm/uid_0/job_7/";
  for (const std::string& group : {top, job + "step_0/"}) write(group + "memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(free_bytes(), std::nullopt);

  write(job + "memory.limit_in_bytes", "10000");
  write(job + "memory.usage_in_bytes", "9000");
  write(job + "memory.stat", "active_file 1\ninactive_file 2\ntotal_inactive_file 5000\ntotal_active_file 1000");
  EXPECT_EQ(free_bytes(), 7000U);

  write("proc/self/mountinfo", fmt::format(fmt::runtime(mounts), "/slurm/uid_0/job_7/step_0"));
  write(top + "memory.usage_in_bytes", "400");
  write(top + "memory.stat", "hierarchical_memory_limit 10000");
  EXPECT_EQ(free_bytes(), 9600U);
}

TEST(CgroupLimit, RefusesAModelOrDataThatTheHostCouldHold) {
  if (!may_unshare("--mount")) GTEST_SKIP() << "showing a job other limits needs root";
  const Runs runs(kDenseJob, {.around_launcher = "unshare --mount sh limited.sh"});
  runs.write("limited.sh", R"(set -e
    for top in $(findmnt -rno TARGET -t cgroup,cgroup2); do
      mount -t tmpfs none "$top" && echo 4000000 | tee "$top/memory.max" >"$top/memory.limit_in_bytes"
    done
    exec "$@")");
  EXPECT_TRUE(succeeded(runs.train("small")));
  EXPECT_TRUE(failed_once(runs.train("wide", {"model.0.dense.units=100000"}), kBadInput, {"too little host memory"}));
  runs.write_gzipped("x.npy.gz", npy_file("'descr': '|u1', 'fortran_order': False, 'shape': (37, 200000)",
                                          std::string(size_t{37} * 200'000, 'x')));
  EXPECT_TRUE(failed_once(runs.train("long", {"data.train.input=x.npy.gz"}), kBadInput, {"x.npy.gz unpacks to"}));
}

}  // namespace
}  // namespace lockstep::test
