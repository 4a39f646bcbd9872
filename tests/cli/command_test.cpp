#include "cli/command.h"

#include "tests/support/scratch.h"

namespace trainbench {
namespace {

class CommandLine : public testing::Test {
 protected:
  CommandLine() {
    Command run("run", "", "");
    run.runs_under_launcher = true;
    run.real("--lr", lr_, {.exclude_min = true}, "");
    run.duration("--timeout", timeout_, "");
    run.choice("--device", device_, {"cpu", "cuda"}, "");
    run.action = [] { return 7; };
    program_.subcommands = {run};
  }
  ~CommandLine() override {
    ::unsetenv("PMIX_RANK");
    ::unsetenv("PMIX_NAMESPACE");
  }

  int run(const std::string& line) { return run_command_line(program_, split(line, ' ')); }

  Command program_{"program", "", ""};
  std::optional<double> lr_;
  double timeout_ = 0;
  std::string device_;
};

TEST_F(CommandLine, ReadsTypedValues) {
  EXPECT_EQ(run("run --timeout 1h30m --device CUDA"), 7);
  EXPECT_EQ(timeout_, 5400);
  EXPECT_EQ(device_, "cuda");
  EXPECT_EQ(lr_, std::nullopt);
  for (const std::string bad : {"0", "-1", "nan", "inf", "1e999", "1,5"}) {
    EXPECT_THAT([&] { run("run --lr " + bad); }, refuses("--lr: expected a number above 0"));
  }
}

TEST_F(CommandLine, OnlyRankZeroReportsBadUsage) {
  ::setenv("PMIX_RANK", "3", 1);
  EXPECT_THAT([&] { run("run --lr x"); }, refuses("--lr"));  // No launcher is behind it.
  ::setenv("PMIX_NAMESPACE", "job", 1);
  ::setenv("PMIX_RANK", "0", 1);
  EXPECT_THAT([&] { run("run --lr x"); }, refuses("--lr"));
  ::setenv("PMIX_RANK", "3", 1);
  EXPECT_EQ(run("run --lr x"), 0);
  EXPECT_EQ(run("run --lr 1"), 7);
  testing::internal::CaptureStdout();
  EXPECT_EQ(run("run --help"), 0);
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
}

}  // namespace
}  // namespace trainbench
