#include <png.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "base/system/files.h"
#include "datasets/dataset.h"
#include "datasets/images/decode/renderer.h"
#include "tests/support/scratch.h"

namespace trainbench {
namespace {

using testing::HasSubstr;
constexpr int kSide = 12;
constexpr int kPhotos = 20;

struct Batch {
  std::vector<int32_t> labels;
  std::vector<std::byte> pixels;
  bool operator==(const Batch&) const = default;
};

Batch load(Split& split, const BatchRequest& request) {
  Batch batch{std::vector<int32_t>(request.indices.size()),
              std::vector<std::byte>(request.indices.size() * kSide * kSide * 3, std::byte{7})};
  split.load(request,
             std::array{batch.pixels.data(), reinterpret_cast<std::byte*>(batch.labels.data())});
  return batch;
}

// One photo of noise in each class.
class Loader : public testing::Test {
 protected:
  Loader() : all_(kPhotos) {
    std::iota(all_.begin(), all_.end(), 0);
    Random random(1);
    for (const int64_t index : all_) {
      png_image image{.version = PNG_IMAGE_VERSION, .width = 40, .height = 30};
      std::vector<uint8_t> grey(40 * 30);
      std::ranges::generate(grey, [&] { return random.next(); });
      std::filesystem::create_directory(path(index).parent_path());
      png_image_write_to_file(&image, path(index).c_str(), 0, grey.data(), 0, nullptr);
    }
  }

  std::filesystem::path path(int64_t index) { return folder_ / fmt::format("{:02}/a.png", index); }
  std::shared_ptr<Split> open(int threads, bool skips = false) {
    return open_dataset(folder_.path(),
                        {.asked_size = kSide, .threads = threads, .skip_bad_images = skips})
        .train;
  }

  ScratchFolder folder_;
  std::vector<int64_t> all_;
};

TEST_F(Loader, GivesTheSameBatchWhateverWasPrefetched) {
  const auto plain = open(1);
  const auto split = open(4);
  Random random(2);
  const auto any_request = [&] {
    return BatchRequest{std::span(all_).subspan(random.below(3), random.below(kPhotos - 2)),
                        static_cast<int64_t>(random.below(2)), random.below(2) == 1};
  };
  for (int round = 0; round < 300; ++round) {
    const BatchRequest request = any_request();
    if (round % 2 == 1) split->prefetch(any_request());
    if (round % 3 == 1) split->prefetch(request);
    if (round % 7 == 1) split->prefetch({request.indices, request.epoch + 1, request.training});
    if (round % 11 == 1) split->prefetch({request.indices, request.epoch, !request.training});
    // Loading another split first lets the prefetch get anywhere from nothing to all done.
    if (round % 5 < 2) load(*plain, any_request());
    const Batch batch = load(*split, request);
    ASSERT_TRUE(batch == load(*plain, request)) << round;
  }
  split->prefetch({all_});  // It must close with work in hand.
}

TEST_F(Loader, AugmentsAPhotoAlikeInAnyBatch) {
  const auto split = open(2);
  const Batch whole = load(*split, {all_, 3, true});
  const Batch last = load(*split, {std::span(all_).last(1), 3, true});
  EXPECT_TRUE(std::ranges::equal(last.pixels, std::span(whole.pixels).last(last.pixels.size())));
}

TEST_F(Loader, ReadsTheFileEveryTime) {
  const auto split = open(2);
  split->prefetch({all_});
  load(*split, {all_});
  write_file(path(5), "gone");
  EXPECT_THAT([&] { load(*split, {all_}); }, refuses("05/a.png: not a JPEG or PNG"));
}

TEST_F(Loader, NamesTheFirstBadImageOnlyOnceItIsAskedFor) {
  write_file(path(7), "");
  write_file(path(8), "");
  const auto split = open(4);
  split->prefetch({all_});
  EXPECT_THAT(load(*split, {std::span(all_).first(2)}).labels, testing::ElementsAre(0, 1));
  EXPECT_THAT([&] { load(*split, {all_}); }, refuses("07/a.png: the file is empty"));
}

TEST_F(Loader, ReplacesABadImageInTrainingAndUnlabelsItOtherwise) {
  for (int index = 1; index < kPhotos; ++index) write_file(path(index), "");
  const auto split = open(3, true);
  split->prefetch({all_, 1, true});
  const Batch trained = load(*split, {all_, 0, true});
  EXPECT_THAT(trained.labels, testing::Each(0));
  EXPECT_TRUE(trained == load(*open(1, true), {all_, 0, true}));
  EXPECT_THAT(load(*split, {std::span(all_).first(3)}).labels,
              testing::ElementsAre(0, kNoLabel, kNoLabel));
  const SkippedImages skipped = split->take_skipped();
  EXPECT_EQ(skipped.replaced, kPhotos - 1);
  EXPECT_EQ(skipped.unlabelled, 2);
  EXPECT_THAT(skipped.examples.at(0), HasSubstr("01/a.png: the file is empty"));
  EXPECT_EQ(split->take_skipped().replaced, 0);

  write_file(path(0), "");
  EXPECT_THAT([&] { load(*split, {all_, 0, true}); }, refuses("in its place are bad too"));
}

// The means are of 200,000 draws from torchvision's RandomResizedCrop.get_params.
TEST(RandomCrop, IsDistributedAsTorchvisions) {
  constexpr int kDraws = 50000;
  Random random(1);
  photos::Crop sum;
  int flips = 0;
  for (int draw = 0; draw < kDraws; ++draw) {
    const photos::Crop crop = photos::random_crop({500, 375}, random);
    ASSERT_TRUE(crop.left >= 0 && crop.left + crop.width <= 500);
    ASSERT_TRUE(crop.top >= 0 && crop.top + crop.height <= 375);
    sum = {sum.left + crop.left, sum.top + crop.top, sum.width + crop.width,
           sum.height + crop.height};
    flips += crop.is_flipped ? 1 : 0;
  }
  EXPECT_NEAR(sum.left / kDraws, 108.8, 1.5);
  EXPECT_NEAR(sum.top / kDraws, 52.4, 1.5);
  EXPECT_NEAR(sum.width / kDraws, 282.1, 1.5);
  EXPECT_NEAR(sum.height / kDraws, 270.4, 1.5);
  EXPECT_NEAR(flips, kDraws / 2.0, 500);
}

TEST(RandomCrop, TakesThePanoramasMiddle) {
  Random random(1);
  const photos::Crop crop = photos::random_crop({3000, 30}, random);
  EXPECT_THAT((std::array{crop.left, crop.top, crop.width, crop.height}),
              testing::ElementsAre(1480, 0, 40, 30));
}

}  // namespace
}  // namespace trainbench
