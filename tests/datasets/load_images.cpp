// Writes what the loader gives to standard output, for the tests that hold it to Pillow.
//   load_images PATH SIDE train|evaluation EPOCH SEED THREADS   every label (int32), then the
//   pixels load_images FILE SIDE LEFT TOP WIDTH HEIGHT FLIP            one training crop
#include <array>
#include <cstdio>
#include <numeric>

#include "base/error.h"
#include "base/system/files.h"
#include "datasets/dataset.h"
#include "datasets/images/decode/renderer.h"

namespace trainbench {
namespace {

template <typename T>
void emit(const std::vector<T>& values) {
  std::fwrite(values.data(), sizeof(T), values.size(), stdout);
}

void load_split(const std::vector<std::string>& words) {
  const Dataset data = open_dataset(words[0], {.asked_size = std::stoi(words[1]),
                                               .seed = std::stoull(words[4]),
                                               .threads = std::stoi(words[5])});
  const bool training = words[2] == "train";
  Split& split = training || !data.evaluation ? *data.train : *data.evaluation;
  std::vector<int64_t> indices(split.size());
  std::iota(indices.begin(), indices.end(), 0);
  std::vector<int32_t> labels(split.size());
  std::vector<std::byte> pixels(split.size() * data.fields()[ImageInfo::kPixels].bytes);
  split.load({indices, std::stoi(words[3]), training},
             std::array{pixels.data(), reinterpret_cast<std::byte*>(labels.data())});
  emit(labels);
  emit(pixels);
}

void render_crop(const std::vector<std::string>& words) {
  const std::string contents = read_file(words[0], 1 << 30);
  const int side = std::stoi(words[1]);
  std::vector<std::byte> pixels(side * side * 3);
  photos::Renderer().render(*photos::open_image(contents),
                            {std::stod(words[2]), std::stod(words[3]), std::stod(words[4]),
                             std::stod(words[5]), words[6] == "1"},
                            photos::Fidelity::kTraining, side, pixels.data());
  emit(pixels);
}

}  // namespace
}  // namespace trainbench

int main(int argc, char** argv) {
  try {
    (argc == 7 ? trainbench::load_split : trainbench::render_crop)({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 2;
  }
}
