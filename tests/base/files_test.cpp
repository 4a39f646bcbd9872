#include "base/system/files.h"

#include "tests/support/scratch.h"

namespace trainbench {
namespace {

namespace fs = std::filesystem;

TEST(Files, WriteReplacesAndLeavesNothingElse) {
  const ScratchFolder folder;
  write_file(folder / "a", "old");
  require_writable(folder / "a");
  EXPECT_EQ(read_file(folder / "a", 3), "old");
  write_file(folder / "a", "new");
  EXPECT_EQ(read_file(folder / "a", 3), "new");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST(Files, WriteFollowsLinksAndKeepsDevices) {
  const ScratchFolder folder;
  write_file(folder / "real", "old");
  fs::create_symlink(folder / "real", folder / "link");
  write_file(folder / "link", "new");
  EXPECT_EQ(read_file(folder / "real", 3), "new");
  write_file("/dev/null", "text");
  EXPECT_TRUE(fs::is_character_file("/dev/null"));
}

TEST(Files, ErrorsNameTheCause) {
  const ScratchFolder folder;
  EXPECT_THAT([&] { require_writable(folder / "absent/a"); }, refuses("No such file"));
  EXPECT_THAT([&] { require_writable(folder.path()); }, refuses("Is a directory"));
  EXPECT_THAT([&] { read_file(folder.path(), 1 << 20); }, refuses("Is a directory"));
  EXPECT_THAT([] { read_file("/dev/zero", 1000); }, refuses("limit of 1000 bytes"));
  EXPECT_THAT([] { write_file("/dev/full", "text"); }, refuses("No space left"));
}

}  // namespace
}  // namespace trainbench
