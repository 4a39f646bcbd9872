#include <gmock/gmock.h>

#include <array>

#include "harness/device/threads.h"
#include "harness/measure/cpu_monitor.h"
#include "harness/measure/timing.h"
#include "harness/pairwise.h"
#include "harness/plan/options.h"
#include "harness/session/environment.h"
#include "results/inventory/variables.h"

namespace trainbench {
namespace {

std::string codes(const std::vector<Problem>& problems) {
  std::string text;
  for (const Problem& problem : problems) text += problem.code;
  return text;
}

StepTimes steps(int count, double (*seconds)(int)) {
  StepTimes times;
  for (int i = 0; i < count; ++i) times.add(seconds(i));
  return times;
}

TEST(StepTimes, GivePercentilesOfAnyNumberOfSteps) {
  const StepTimes few = steps(100, [](int i) { return i + 1.0; });
  EXPECT_EQ(few.percentile(0.5), 50);
  EXPECT_EQ(few.percentile(0.99), 99);
  EXPECT_NEAR(steps(100000, [](int i) { return i + 1.0; }).percentile(0.5), 50000, 20);
}

TEST(StepTimes, ShowAPeriodicStallInALongRun) {
  // Only odd steps stall, so every sample with an even stride would miss them all.
  const StepTimes times = steps(1000000, [](int i) { return i % 64 == 63 ? 0.5 : 0.01; });
  EXPECT_NEAR(times.percentile(0.5), 0.01, 0.01 * 0.00025);
  EXPECT_NEAR(times.percentile(0.99), 0.5, 0.5 * 0.00025);
}

TEST(StepTimes, AreExactInAShortRunAndTakeAnyDuration) {
  EXPECT_EQ(steps(8192, [](int i) { return i + 1.0; }).percentile(0.99), 8111);
  const StepTimes extremes = steps(9000, [](int i) { return i % 3 == 0 ? 1e9 : 0.0; });
  EXPECT_LT(extremes.percentile(0.5), 1e-6);
  EXPECT_GT(extremes.percentile(1), 1e5);
}

TEST(StepTimes, FindShortWindowsStallsAndDrift) {
  EXPECT_EQ(codes(steps(300, [](int i) { return 0.01 + (0.0001 * (i % 7)); }).problems()), "");
  EXPECT_EQ(codes(steps(30, [](int) { return 0.01; }).problems()), "short_window");
  EXPECT_EQ(codes(steps(2, [](int) { return 9.0; }).problems()), "short_window");
  EXPECT_EQ(codes(steps(300, [](int i) { return i == 77 ? 0.5 : 0.01; }).problems()), "stall");
  EXPECT_EQ(codes(steps(30000, [](int i) { return i == 77 ? 0.5 : 0.01; }).problems()), "");
  EXPECT_EQ(codes(steps(300, [](int i) { return 0.01 + (0.00001 * i); }).problems()), "drift");
}

TEST(StepTimes, SayWhichWayTheyDriftedAndWhy) {
  const StepTimes faster = steps(300, [](int i) { return i < 150 ? 0.02 : 0.017; });
  EXPECT_EQ(faster.problems().at(0).message,
            "the run sped up: a step took 20 ms in its first third and 17 ms in its last; raise "
            "--warmup");
  EXPECT_EQ(codes(faster.problems({.may_wander = true})), "");
  const StepTimes slower = steps(300, [](int i) { return i < 150 ? 0.02 : 0.026; });
  EXPECT_THAT(slower.problems({.may_wander = true}).at(0).message,
              testing::MatchesRegex("the run slowed down: .*overheating"));
  EXPECT_THAT(slower.problems({.is_busy = true}).at(0).message,
              testing::HasSubstr("lack of CPU time"));
}

TEST(DeniedCpu, NamesWhoTookIt) {
  const DeniedCpu crowded({.wall = 5, .used = 1, .waited = 1, .busy = 100},
                          {.wall = 15, .used = 6, .waited = 16, .busy = 120}, 5);
  EXPECT_EQ(crowded.fraction, 0.75);
  EXPECT_THAT(crowded.problems().at(0).message,
              testing::StartsWith("the machine is busy: other work took 75% of the CPU time"));
  const DeniedCpu stolen({}, {.wall = 10, .used = 7, .busy = 14, .stolen = 6}, 14);
  EXPECT_EQ(stolen.fraction, 0.3);
  EXPECT_EQ(codes(stolen.problems()), "cpu_stolen");
  // The rest of the host is busy, but that is not what the run waited for.
  const DeniedCpu throttled({}, {.wall = 10, .used = 5, .waited = 5, .throttled = 8, .busy = 90},
                            5);
  EXPECT_EQ(throttled.fraction, 0.5);
  EXPECT_EQ(codes(throttled.problems()), "cpu_throttled");
}

TEST(DeniedCpu, BlamesTheMachineOnlyForWhatItTook) {
  const auto found = [](const CpuTimes& after, double job_seconds) {
    return codes(DeniedCpu({}, after, job_seconds).problems());
  };
  // Idle; behind its own threads; behind other ranks; beside work on other cores.
  EXPECT_EQ(found({.wall = 10, .used = 19, .waited = 0.3, .busy = 20, .stolen = 0.4}, 19), "");
  EXPECT_EQ(found({.wall = 10, .used = 20, .waited = 40, .busy = 20.1}, 20), "");
  EXPECT_EQ(found({.wall = 10, .used = 5, .waited = 5, .busy = 20}, 19.8), "");
  EXPECT_EQ(found({.wall = 10, .used = 10, .waited = 0.1, .busy = 300}, 10), "");
  // Mostly asleep; too short for the kernel's ticks; a thread that waited has ended.
  EXPECT_EQ(found({.wall = 10, .used = 0.5, .waited = 0.5, .busy = 20}, 0.5), "");
  EXPECT_EQ(found({.wall = 0.03, .used = 0.02, .busy = 0.02, .stolen = 0.01}, 0.02), "");
  EXPECT_EQ(found({.wall = 10, .used = 10, .waited = -3, .busy = 20}, 10), "");
  EXPECT_EQ(DeniedCpu({}, {}, 0).fraction, 0);
}

TEST(Stragglers, AreTheRanksThatComputeForLonger) {
  EXPECT_EQ(codes(straggler_problems({10, 10.2, 14, 9.9}, 2, 15)), "straggler");
  EXPECT_EQ(codes(straggler_problems({10, 10.2, 14, 9.9}, 1, 15)), "");
  EXPECT_EQ(codes(straggler_problems({10, 14}, 1, 15)), "straggler");
  EXPECT_EQ(codes(straggler_problems({0.1, 0.2}, 1, 15)), "");
}

TEST(Threads, TheDefaultFitsTheMaskAndTheQuota) {
  CpuShare share{.cpus = 64, .cores = 32, .sharers = 4, .host_cpus = 64, .local_ranks = 4};
  EXPECT_EQ(default_threads(share), 8);
  EXPECT_EQ(codes(thread_problems(share, 16)), "");
  EXPECT_EQ(codes(thread_problems(share, 17)), "too_many_threads");
  share.quota = 10;
  EXPECT_EQ(default_threads(share), 2);
  EXPECT_EQ(codes(thread_problems(share, std::nullopt)), "");
  EXPECT_EQ(codes(thread_problems(share, 3)), "too_many_threads");
}

TEST(Threads, BindingToOneCoreMattersOnlyWhereMoreWereWanted) {
  CpuShare share{.cpus = 2, .cores = 1, .host_cpus = 64, .local_ranks = 2};
  EXPECT_EQ(codes(thread_problems(share, std::nullopt)), "bound_to_one_core");
  EXPECT_EQ(codes(thread_problems(share, 1)), "");
  share.local_ranks = 32;
  EXPECT_EQ(codes(thread_problems(share, std::nullopt)), "");
}

TEST(Pairwise, EveryTwoMeetOnceInAboutAsManyRoundsAsPlayers) {
  for (int players = 2; players <= 33; ++players) {
    for (int player = 0; player < players; ++player) {
      const std::vector<int> own = opponents(player, players);
      ASSERT_EQ(own.size(), players - 1 + (players % 2));
      for (int other = 0; other < players; ++other)
        EXPECT_EQ(std::ranges::count(own, other), other == player ? players % 2 : 1);
      for (size_t round = 0; round < own.size(); ++round)
        EXPECT_EQ(opponents(own[round], players)[round], player);
    }
  }
}

TEST(Pairwise, AHostWhoseLinksAreAllSlowIsNamedOnce) {
  const std::vector<Problem> problems = link_problems(
      {{0, 1, 10}, {0, 2, 2}, {0, 3, 9}, {1, 2, 3}, {1, 3, 11}, {2, 3, 2}}, {"a", "b", "c", "d"});
  ASSERT_EQ(problems.size(), 1);
  EXPECT_TRUE(problems[0].message.starts_with("every link of c is slow"));
}

TEST(Environment, KeepsSettingsAndDropsSecrets) {
  const std::map<std::string, std::string> variables = {
      {"NCCL_ALGO", "Ring"},
      {"FI_PROVIDER", "efa"},
      {"OMPI_MCA_btl", "self,tcp"},
      {"FI_AUTH_KEY", "s"},
      {"NCCL_TOKEN", "s"},
      {"OMPI_MCA_mca_base_env_list", "A=s"},
      {"OMPI_MCA_orte_precondition_transports", "s"},
      {"ONEDNN_MAX_CPU_ISA", "AVX2"},
      {"TF_VAR_database", "s"},
      {"TF_CONFIG", "s"},
      {"TORCH_HUB_PAT", "s"},
      {"NCCL_HEADER", "Bearer s"},
      {"XLA_FLAGS", "--xla_dump_to=https://me:s@host/"},
      {"TORCH_HUB", "https://host/?token=s"},
      {"AWS_SECRET_ACCESS_KEY", "s"},
      {"HOME", "/s"}};
  EXPECT_EQ(speed_settings(variables), (Fields{{"FI_PROVIDER", "efa"},
                                               {"NCCL_ALGO", "Ring"},
                                               {"OMPI_MCA_btl", "self,tcp"},
                                               {"ONEDNN_MAX_CPU_ISA", "AVX2"}}));
  EXPECT_EQ(codes(shared_memory_problems(64 << 20, 8)), "small_shm");
  EXPECT_EQ(codes(shared_memory_problems(64 << 20, 1)), "");
  EXPECT_EQ(codes(shared_memory_problems(64 << 20, 2)), "");
  EXPECT_EQ(codes(shared_memory_problems(64 << 20, 2, /*uses_nccl=*/true)), "small_shm");
}

TEST(Recipes, ResNet50ScalesAndWarmsUp) {
  const auto rate = [](int64_t step, int64_t epoch_steps, int64_t batch) {
    const RunOptions options{.model = "resnet50",
                             .work = {.batch_size = batch, .epoch_size = epoch_steps * batch}};
    return resolve(options, Device(), World()).recipe.rate.at(step);
  };
  EXPECT_DOUBLE_EQ(rate(0, 1000, 1024), 0.4 / 5000);
  EXPECT_DOUBLE_EQ(rate(9000, 1000, 1024), 0.4);
  EXPECT_DOUBLE_EQ(rate(60000, 1000, 1024), 0.004);
  EXPECT_DOUBLE_EQ(rate(0, 1, 65536), 0.032);
}

}  // namespace
}  // namespace trainbench
