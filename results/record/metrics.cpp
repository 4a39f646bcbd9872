#include "results/record/metrics.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "base/error.h"

namespace trainbench {
namespace {

bool has_word(std::string_view metric, std::initializer_list<std::string_view> words) {
  std::string padded = fmt::format("_{}_", metric);
  std::ranges::replace_if(padded, [](char c) { return c == ':' || c == '-' || c == '.'; }, '_');
  return std::ranges::any_of(words, [&](std::string_view word) {
    return padded.find(fmt::format("_{}_", word)) != std::string::npos;
  });
}

bool is_rate(std::string_view metric) {
  return has_word(metric, {"per_sec", "per_second", "throughput", "bandwidth", "speed"});
}

bool is_time(std::string_view metric) {
  return has_word(metric, {"seconds", "ms", "us", "time", "runtime", "latency"});
}

Strings with_latencies(Strings names) {
  for (const int percentile : kLatencyPercentiles) {
    names.push_back(latency_metric(percentile));
    for (int64_t batch = 1; batch <= kLargestLatencyBatch; batch *= 2)
      names.push_back(latency_metric(percentile, batch));
  }
  return names;
}

}  // namespace

double log_margin(Better better, double fraction) {
  return -sign_of(better) * std::log1p(-sign_of(better) * fraction);
}

std::string latency_metric(int percentile, std::optional<int64_t> batch) {
  return fmt::format("latency_ms_p{}{}", percentile, batch ? fmt::format("_batch_{}", *batch) : "");
}

const Strings& known_metrics() {
  static const Strings names = with_latencies(split(
      "images_per_sec, images_per_sec_per_node, images_per_sec_per_rank, busbw_gb_per_sec,"
      "peak_busbw_gb_per_sec, epoch_seconds, projected_epoch_seconds, train_seconds, step_ms_p50,"
      "step_ms_p99, eval_accuracy, train_accuracy, eval_loss, train_loss, input_ms, compute_ms,"
      "allreduce_ms, update_ms, startup_seconds, peak_memory_bytes, skipped_steps, loss_scale,"
      "peak_algbw_gb_per_sec, latency_us, eval_top5_accuracy, train_top5_accuracy,"
      "time_to_accuracy_seconds, epochs_to_target, skipped_images, resumed_at_step, learning_rate,"
      "infer_seconds, joules_per_image, gpu_clock_mhz, gpu_power_watts, images, steps, epochs",
      ','));
  return names;
}

std::optional<Better> better_direction(std::string_view metric) {
  if (metric == "loss_scale") return std::nullopt;
  if (metric == "time_to_accuracy_seconds" || metric == "epochs_to_target") return Better::kLower;
  if (is_rate(metric) || has_word(metric, {"accuracy"})) return Better::kHigher;
  if (is_time(metric) || has_word(metric, {"loss", "bytes", "skipped", "joules"}))
    return Better::kLower;
  return std::nullopt;
}

bool is_speed(std::string_view metric) { return is_rate(metric) || is_time(metric); }

bool is_impossible(const std::string& metric, double value) {
  // Latencies and step times may come at any percentile, and epochs under any prefix.
  if (metric.ends_with("epoch_seconds") || metric.starts_with("step_ms") ||
      metric.starts_with("latency_ms"))
    return value <= 0;
  if (!includes(known_metrics(), metric) || metric.ends_with("_loss")) return false;
  if (metric.ends_with("_accuracy")) return value < 0 || value > 1;
  const bool may_be_zero =
      !is_time(metric) ||
      includes({"input_ms", "allreduce_ms", "update_ms", "startup_seconds"}, metric);
  return value < 0 || (value == 0 && !may_be_zero);
}

std::vector<MetricChoice> metrics_to_judge(const std::vector<MetricChoice>& chosen,
                                           const Metrics& metrics) {
  if (!chosen.empty()) return chosen;
  for (const std::string& name : known_metrics()) {
    if (metrics.contains(name) && better_direction(name)) return {MetricChoice::parse(name)};
  }
  for (const auto& [name, value] : metrics) {
    if (better_direction(name)) return {MetricChoice::parse(name)};
  }
  return {};
}

const Strings& phase_metrics() {
  static const Strings names{"input_ms", "compute_ms", "allreduce_ms", "update_ms"};
  return names;
}

MetricChoice MetricChoice::parse(std::string_view text) {
  const std::string name = lower(trim(text));
  const std::string stem = name.substr(0, name.rfind(':'));
  if (name.ends_with(":higher")) return {.name = stem, .better = Better::kHigher};
  if (name.ends_with(":lower")) return {.name = stem, .better = Better::kLower};
  const auto better = better_direction(name);
  if (!better) {
    throw InputError("say which way is better for {0}: {1}:higher or {1}:lower{2}", quote(name),
                     printable(name),
                     includes(known_metrics(), name) ? "" : suggestion(name, known_metrics()));
  }
  return {.name = name, .better = *better};
}

}  // namespace trainbench
