#include "results/record/record.h"

#include <cmath>

#include "base/system/files.h"
#include "base/text/time.h"
#include "results/logs/reader/running_median.h"
#include "results/record/container_image.h"
#include "tests/support/scratch.h"

namespace trainbench {
namespace {

Record full_record() {
  return {.status = Status::kOk,
          .started_at = parse_time("2026-03-01T04:00:00+02:00"),
          .series = "nightly",
          .group = "g",
          .workload = {{"model", "../resnet50"}, {"batch_size", 128}},
          .settings = {{"fuse", true}, {"lr", 0.1}},
          .build = {{"version", "2.10"}},
          .hosts = {{.name = "a", .ranks = {0, 1}, .devices = {"GPU-0"}}},
          .labels = {{"note", "\"quoted\" // é\n"}},
          .metrics = {{"images", 409600}, {"images_per_sec", 0.1 + 0.2}},
          .problems = {{.code = "c", .severity = Severity::kWarning, .message = "m", .rank = 1}}};
}

Record read_one(const std::filesystem::path& path) {
  Record record = read_records(path).at(0);
  record.source.clear();
  return record;
}

TEST(Record, FinalWriteReplacesTheProvisionalOneInAFolder) {
  const ScratchFolder folder;
  RecordOutput output(folder / "new/");
  output.write_provisional(
      {.started_at = full_record().started_at, .workload = {{"model", "../m"}}});
  EXPECT_EQ(soundness(read_one(output.path())), Verdict::kInvalid);
  output.write(full_record());
  EXPECT_TRUE(read_one(output.path()) == full_record());
  EXPECT_THAT(output.path().string(), testing::HasSubstr("/new/20260301T020000Z-"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / "new"), {}), 1);
}

TEST(Record, StandardOutputGetsOneLine) {
  RecordOutput output("-");
  testing::internal::CaptureStdout();
  output.write_provisional({});
  output.write(full_record());
  output.write({});
  EXPECT_EQ(testing::internal::GetCapturedStdout(), to_json_text(full_record(), -1) + "\n");
}

TEST(Record, NonFiniteMetricIsStoredAsAProblem) {
  const ScratchFolder folder;
  Record record = full_record();
  record.metrics["train_loss"] = NAN;
  EXPECT_EQ(soundness(record), Verdict::kInvalid);
  RecordOutput(folder / "r.json").write(record);
  const Record stored = read_one(folder / "r.json");
  EXPECT_EQ(stored.status, Status::kInvalid);
  EXPECT_FALSE(stored.metrics.contains("train_loss"));
  EXPECT_EQ(stored.problems.back().message, "train_loss is nan");
}

TEST(Image, OnlyEc2FirmwareGivesAnInstanceType) {
  const ScratchFolder dmi;
  EXPECT_EQ(instance_type_from_dmi(dmi.path()), "");
  write_file(dmi / "product_name", "p4d.24xlarge\n");
  write_file(dmi / "sys_vendor", "QEMU\n");
  EXPECT_EQ(instance_type_from_dmi(dmi.path()), "");
  write_file(dmi / "sys_vendor", "Amazon EC2\n");
  EXPECT_EQ(instance_type_from_dmi(dmi.path()), "p4d.24xlarge");
}

TEST(RunningMedian, SamplesAllOfALongStream) {
  RunningMedian median;
  for (int i = 0; i < 1'000'000; ++i) median.add(i);
  EXPECT_NEAR(median.value().value_or(0), 500'000, 5'000);
}

}  // namespace
}  // namespace trainbench
