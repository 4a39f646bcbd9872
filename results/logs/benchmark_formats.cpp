// Readers for the logs of benchmarks: tf_cnn_benchmarks, Horovod's, nccl-tests and MLPerf.
#include <algorithm>
#include <set>
#include <utility>

#include "base/formats/json.h"
#include "base/text/text.h"
#include "base/text/version.h"
#include "results/logs/format.h"

namespace trainbench {
namespace {

// The whole number that ends just before `word`.
std::optional<int64_t> count_before(const Line& line, std::string_view word) {
  const std::string_view head = trim(line.lowered.substr(0, line.lowered.find(word)));
  const auto count = parse_integer(head.substr(head.find_last_not_of("0123456789") + 1));
  return count.value_or(0) < 1'000'000'000'000 ? count : std::nullopt;
}

class TfFormat : public LogFormat {
 public:
  TfFormat() : LogFormat("tf", "total images/sec") {}

  void read(const Line& line) override {
    if (line.has("images/sec:")) {
      read_rate(line);
    } else if (in_header_) {
      read_header(line);
    } else if (const std::string version = line.after("tensorflow:  ").until();
               !version.empty() && Version::parse(version)) {
      in_header_ = true;
      saw_progress(line, Evidence::kHint);
      record.build = {{"framework", "tensorflow"}, {"version", version}};
    } else if (Scan gpu = line.after("(device: ").after("name: ")) {
      record.hardware["name"] = gpu.until(",");
    } else if (Scan newer_gpu = line.after("-> device: ").after("name: ")) {
      record.hardware["name"] = newer_gpu.until(",");
    }
  }

 private:
  void read_rate(const Line& line) {
    Scan scan = line.after("images/sec:");
    saw(line);
    const auto rate = scan.number();
    if (!rate) return;
    if (line.has("total images/sec:")) {
      saw_closing(line);
      add_total(rate, line);
      // The header's count is exact, if the printed steps confirm it.
      if (planned_ >= step_ && planned_ <= step_ + unseen_steps && planned_ > 0) {
        record.metrics["steps"] = static_cast<double>(planned_);
        unseen_steps = 0;
      }
      return;
    }
    saw_progress(line);
    add_rate(rate, line);
    set("train_loss", scan.after("(jitter").after(")").number(), line);
    if (const int64_t step = count_before(line, "images/sec:").value_or(0); step > step_) {
      const int64_t interval = step - step_;
      unseen_steps = step_ > 0 && step % interval == 0 ? interval - 1 : 0;
      step_ = step;
      record.metrics["steps"] = static_cast<double>(step);
    }
  }

  void read_header(const Line& line) {
    in_header_ = !line.has("==========");
    set_workload("model", line.after("model:").until());
    set_workload("optimizer", line.after("optimizer:").until());
    if (Scan data = line.after("dataset:")) {
      set_workload("data", line.has("synthetic") ? "synthetic" : data.until());
    }
    if (line.has("mode:")) set_workload("mode", line.has("train") ? "train" : "infer");
    if (line.has(" per device")) set_workload("batch_size", count_before(line, " per device"));
    planned_ = line.after("num batches:").count().value_or(planned_);
    if (Scan devices = line.after("devices:").expect("[")) {
      const std::string list = lower(devices.until("]"));
      set_workload("device", list.find("gpu") != std::string::npos ? "cuda" : "cpu");
      set_workload("ranks", std::ranges::count(list, ',') + 1);
      // Horovod's and a cluster's devices have a prefix, and may be on any number of nodes.
      if (list.starts_with("'/gpu") || list.starts_with("'/cpu")) set_workload("nodes", 1);
    }
  }

  bool in_header_ = false;
  int64_t planned_ = 0;
  int64_t step_ = 0;
};

class HorovodFormat : public LogFormat {
 public:
  HorovodFormat() : LogFormat("horovod", "Total img/sec") {}

  void read(const Line& line) override {
    if (Scan total = line.after("total img/sec on ")) {
      saw(line);
      const auto ranks = total.count();
      const bool gpu = lower(total.until("(")) == "gpu";
      const auto rate = total.after(":").number();
      if (!rate) return;
      saw_closing(line);
      add_total(rate, line);
      set_workload("ranks", ranks);
      set_workload("device", gpu ? "cuda" : "cpu");
    } else if (Scan iteration = line.after("iter #"); iteration && line.has("img/sec per")) {
      // One rank's rate, which is never multiplied up to stand for the job's.
      saw_progress(line);
      if (const auto index = iteration.count()) set("steps", static_cast<double>(*index + 1), line);
    } else if (evidence == Evidence::kNone) {
      set_workload("model", line.after("model: ").until());
      set_workload("batch_size", line.after("batch size: ").count());
    }
  }
};

class NcclTestsFormat : public LogFormat {
 public:
  NcclTestsFormat() : LogFormat("nccl-tests", "Avg bus bandwidth") {
    record.workload = {{"model", "collective"}, {"device", "cuda"}};
  }

  void read(const Line& line) override {
    if (line.has("#")) {
      read_comment(line);
    } else if (evidence != Evidence::kNone || line.has(" float ")) {
      read_row(line);
    }
  }

 private:
  void read_comment(const Line& line) {
    if (line.has("algbw") || line.has("minbytes")) saw_progress(line, Evidence::kHint);
    set_workload("model", line.after("collective test starting:").until());
    if (const auto average = line.after("avg bus bandwidth").expect(":").number()) {
      saw_closing(line);
      set("busbw_gb_per_sec", average, line);
    } else if (line.after("out of bounds values").expect(":").number().value_or(0) != 0) {
      invalidate("wrong_result", line, "the collective gave wrong values");
    } else if (Scan device = line.after(" rank "); device && line.has(" pid ")) {
      constexpr size_t kMostHosts = 10000;
      const auto rank = device.count();
      const std::string host = device.after(" on ").skip(" ").until(" ").substr(0, 64);
      if (!rank || !device.after("] ")) return;
      if (hosts_.size() < kMostHosts) hosts_.insert(host);
      ranks_ = std::max(ranks_, *rank + 1);
      set_workload("ranks", ranks_);
      set_workload("nodes", std::ssize(hosts_));
      record.hardware["name"] = device.until();
    }
  }

  // size, count, type, [op], [root], then time, algbw, busbw and wrong, out of place and in place.
  void read_row(const Line& line) {
    static const Strings types = split(
        "float,half,double,bfloat16,int,int8,uint8,int32,uint32,int64,uint64,f8e4m3,f8e5m2", ',');
    if (line.lowered.size() > 512) return;
    Strings words = split(line.lowered, ' ');
    std::erase(words, "");
    const auto type = std::ranges::find_first_of(words, types);
    if (type - words.begin() < 2 || words.end() - type < 9 || words.end() - type > 11) return;
    const std::string& size_word = type[-2];  // It may touch a launcher's prefix.
    const auto size = parse_integer(size_word.substr(size_word.find_last_of(":>") + 1));
    const auto timings = words.end() - 8;
    if (!size || !parse_integer(type[-1]) || !parse_real(timings[2]) || !parse_real(timings[6]))
      return;
    saw_progress(line);
    if (!record.workload.contains("min_bytes")) record.workload["min_bytes"] = *size;
    record.workload["max_bytes"] = *size;
    set_workload("precision", *type);
    for (const auto half : {timings, timings + 4}) {
      peak_ = std::max(parse_real(half[2]).value_or(0), peak_);
      // Old versions print the largest rounding error here, as "2e-07".
      if (parse_integer(half[3]).value_or(0) != 0) {
        invalidate("wrong_result", line, "the collective gave wrong values");
      }
    }
    set("peak_busbw_gb_per_sec", peak_, line);
  }

  std::set<std::string> hosts_;
  int64_t ranks_ = 0;
  double peak_ = 0;
};

class MlperfFormat : public LogFormat {
 public:
  MlperfFormat() : LogFormat("mlperf", "run_stop") {}

  void read(const Line& line) override {
    Scan scan = line.after(":::mllog ");
    if (!scan) return;
    saw(line, Evidence::kCommonLines);
    std::optional<JsonFile> event;
    try {
      event.emplace("event", scan.until());
    } catch (const InputError&) {
      return;  // Ranks' lines do get mixed; run_stop is still needed.
    }
    read_event(event->values().front(), line);
  }

 private:
  static std::optional<double> number_in(const Json* value) {
    return value != nullptr && value->scalar() != nullptr ? value->scalar()->number()
                                                          : std::nullopt;
  }
  static std::string text_in(const Json* value) {
    return value != nullptr ? value->spelling() : "";
  }

  void read_event(const Json& event, const Line& line) {
    const std::string key = text_in(event.find("key"));
    const Json* value = event.find("value");
    const double time = number_in(event.find("time_ms")).value_or(0) / 1000;
    if (!record.started_at && time > 0 && time < 1e11) record.started_at = time;
    if (key == "submission_benchmark") set_workload("model", text_in(value));
    if (key == "eval_accuracy") set("eval_accuracy", number_in(value), line);
    if (key == "tracked_stats" && value != nullptr) {
      add_rate(number_in(value->find("throughput")), line);
      set("train_loss", number_in(value->find("train_loss")), line);
    }
    if (key == "epoch_start") epoch_start_ = time;
    if (key == "epoch_stop" && epoch_start_) {
      add_epoch_seconds(time - *std::exchange(epoch_start_, std::nullopt), line);
      record.metrics["epochs"] += 1;
    }
    if (key == "run_start") {
      finished = false;
      run_start_ = time;
    }
    if (key == "run_stop") read_stop(event.find("metadata"), time, line);
  }

  void read_stop(const Json* metadata, double time, const Line& line) {
    finished = true;
    if (run_start_) set("train_seconds", time - *run_start_, line);
    if (metadata == nullptr) return;
    add_total(number_in(metadata->find("throughput")), line);
    const std::string status = text_in(metadata->find("status"));
    if (status != "success")
      invalidate("run_aborted", line, "run_stop has status " + quote(status));
  }

  std::optional<double> run_start_;
  std::optional<double> epoch_start_;
};

}  // namespace

void add_benchmark_formats(LogFormats& formats) {
  formats.push_back(std::make_unique<TfFormat>());
  formats.push_back(std::make_unique<HorovodFormat>());
  formats.push_back(std::make_unique<NcclTestsFormat>());
  formats.push_back(std::make_unique<MlperfFormat>());
}

}  // namespace trainbench
