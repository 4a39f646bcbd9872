// Fuzzes import, with gzip, UTF-16, wrappers and records: what it gives is a readable record.
#include <sys/mman.h>
#include <unistd.h>

#include "results/logs/import.h"
#include "results/record/metrics.h"
#include "results/record/record_json.h"
#include "tests/fuzz/target.h"

void trainbench::fuzz(std::string_view input) {
  static const int file = ::memfd_create("log", 0);
  static const ImportOptions with_pattern = [] {
    ImportOptions options{.epochs = 1, .steps = 1};
    options.patterns.add("score", R"(score=(\S*)|points)");
    options.patterns.add("step_ms:median", "([0-9.]+) ?m?s");
    options.patterns.add("eval_accuracy:most", "acc.*?([0-9.]+)");
    options.patterns.add("steps", R"(step(.*),)");
    return options;
  }();
  require(::ftruncate(file, 0) == 0 && ::pwrite(file, input.data(), input.size(), 0) >= 0);
  const Record record = import_log(fmt::format("/proc/self/fd/{}", file),
                                   input.size() % 4 == 0 ? with_pattern : ImportOptions());
  for (const auto& [name, value] : record.metrics)
    require(soundness(record) != Verdict::kPass || !is_impossible(name, value));
  try {
    const JsonFile stored("stored", to_json_text(record));
    require(soundness(record_from_json(stored, stored.root())) == soundness(record));
  } catch (const InputError&) {
    std::abort();
  }
}
