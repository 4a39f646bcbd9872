#include "cli/run_summary.h"

#include <fmt/core.h>

#include "results/text.h"

namespace trainbench {

// The wording avoids what log parsers look for, since it may follow a --log-format log.
std::string summarise_run(const Record& record) {
  const auto field = [&](const char* name) { return text_of(record.workload, name); };
  const auto has = [&](const std::string& name) { return record.metrics.contains(name); };
  const auto metric = [&](const std::string& name) { return *record.metrics.find(name); };
  const bool is_alone = field("ranks") == "1";
  std::string text = fmt::format(
      "{} {} on {}, {} data, {}, batch {}{}\n", field("model"),
      field("mode") == "train" ? "training" : "inference",
      printable(text_of(record.hardware, "name")), field("data"), field("precision"),
      field("batch_size"),
      is_alone ? "" : fmt::format(" x {} ranks on {} node(s)", field("ranks"), field("nodes")));
  const auto line = [&](const char* label, const std::string& value) {
    text += fmt::format("  {:<12}{}\n", label, value);
  };

  line("throughput",
       fmt::format(
           "{:.2f} images/s{} over {} steps", metric("images_per_sec"),
           is_alone ? "" : fmt::format(" ({:.2f} a rank)", metric("images_per_sec_per_rank")),
           metric("steps")));
  line("step", fmt::format("{:.2f} ms median, {:.2f} ms at p99", metric("step_ms_p50"),
                           metric("step_ms_p99")));
  line("phases", fmt::format("input {:.2f}, compute {:.2f}, allreduce {:.2f}, update {:.2f} ms",
                             metric("input_ms"), metric("compute_ms"), metric("allreduce_ms"),
                             metric("update_ms")));
  if (has("epoch_seconds")) line("epoch", fmt::format("{:.2f} s", metric("epoch_seconds")));
  if (has("projected_epoch_seconds"))
    line("epoch", fmt::format("{:.1f} s, projected", metric("projected_epoch_seconds")));
  for (const auto& [prefix, label] :
       {std::pair<std::string, const char*>{"train", "training"}, {"eval", "evaluation"}}) {
    if (!has(prefix + "_loss")) continue;
    line(label, fmt::format("loss {:.4f}, {:.2f}% correct", metric(prefix + "_loss"),
                            100 * metric(prefix + "_accuracy")));
  }
  line("memory", fmt::format("{:.0f} MB at the peak", metric("peak_memory_bytes") / 1e6));
  if (has("joules_per_image"))
    line("energy", fmt::format("{:.4g} J an image", metric("joules_per_image")));
  line("status", std::string(name_of(record.status)));
  return text;
}

}  // namespace trainbench
