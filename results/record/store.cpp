#include "results/record/store.h"

#include <algorithm>
#include <map>
#include <set>

#include "results/record/configuration.h"
#include "results/record/record_json.h"

namespace trainbench {
namespace {

namespace fs = std::filesystem;

bool has_record_name(const fs::path& path) {
  std::string name = lower(path.filename().string());
  if (name.ends_with(".gz")) name.resize(name.size() - 3);
  return name.ends_with(".json") || name.ends_with(".jsonl");
}

void drop_rank_details(Record& record) {
  record.ranks = std::vector<Fields>();
  record.tuning = Fields();
  for (Host& host : record.hosts) host.devices = Strings();
}

class Loader {
 public:
  explicit Loader(const RecordVisitor& visit) : visit_(visit) {}

  void add(const std::string& path) {
    std::error_code error;
    const size_t before = found_;
    visited_.clear();
    if (fs::is_directory(path, error)) {
      add_folder(path);
      if (found_ == before) set_.absent.push_back(path + ": the folder holds no records");
    } else if (path == "-" || fs::exists(path, error) || error) {
      add_file(path, /*named=*/true);
    } else {
      set_.absent.push_back(path + ": no such file or folder");
    }
  }

  RecordSet finish() && {
    if (!copies_.empty()) {
      set_.notes.push_back(fmt::format("ignored {} read already, such as {}",
                                       count_of(copies_.size(), "run"), copies_.front()));
    }
    return std::move(set_);
  }

 private:
  void add_folder(const fs::path& folder) {
    std::error_code error;
    // Symbolic links may form a cycle.
    if (!visited_.insert(fs::canonical(folder, error).string()).second) return;
    std::vector<std::pair<std::string, bool>> entries;
    for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
      std::error_code ignored;
      if (it->path().filename().string().starts_with('.') || it->is_other(ignored)) continue;
      entries.emplace_back(it->path().string(), it->is_directory(ignored));
    }
    if (error) damage(folder, fmt::format("{}: cannot read: {}", folder.string(), error.message()));
    std::ranges::sort(entries);
    for (const auto& [path, is_folder] : entries) {
      if (is_folder) {
        add_folder(path);
      } else if (has_record_name(path)) {
        add_file(path, /*named=*/false);
      }
    }
  }

  void add_file(const fs::path& path, bool named) {
    try {
      const JsonFile file = JsonFile::read(path, kMaxRecordFileBytes);
      const Json& first = file.values().front();
      const auto is_record = [](const Json& value) { return value.find("workload") != nullptr; };
      if (!named && std::ranges::none_of(file.values(), is_record)) {
        if (first.find("decision") != nullptr) set_.decisions.push_back(path);
        for (const char* kind : {"decision", "verdict", "tables"}) {
          if (first.find(kind) != nullptr) return;
        }
      }
      for (Record& record : records_in(file)) add_record(std::move(record));
    } catch (const InputError& error) {
      damage(path, error.what());
    }
  }

  void add_record(Record record) {
    ++found_;
    std::error_code ignored;
    const fs::path place = fs::absolute(record.source, ignored).lexically_normal();
    if (!sources_.insert(place.string()).second || is_copy(record)) {
      copies_.push_back(record.source);
    } else {
      if (visit_) visit_(record);
      set_.records.push_back(std::move(record));
      keep_details_of_newest();
    }
  }

  void keep_details_of_newest() {
    size_t other = set_.records.size() - 1;
    const auto [entry, is_first] = newest_.try_emplace(series_key(set_.records.back()), other);
    if (is_first) return;
    size_t& newest = entry->second;
    if (set_.records[other].started_at >= set_.records[newest].started_at) std::swap(other, newest);
    drop_rank_details(set_.records[other]);
  }

  // Two different runs may have equal metrics, but not equal start times too.
  bool is_copy(const Record& record) {
    if (!record.started_at) return false;
    double sum = 0;
    for (const auto& [name, value] : record.metrics) sum += value;
    std::vector<size_t>& alike = by_content_[{*record.started_at, sum}];
    for (const size_t index : alike) {
      Record other = set_.records[index];
      Record thin = record;
      thin.source = other.source;
      drop_rank_details(other);
      drop_rank_details(thin);
      if (other == thin) return true;
    }
    constexpr size_t kMostCompared = 8;  // Keeps the cost linear whatever the records hold.
    if (alike.size() < kMostCompared) alike.push_back(set_.records.size());
    return false;
  }

  void damage(const fs::path& path, std::string message) {
    ++found_;
    set_.damaged.push_back({.path = path, .message = std::move(message)});
  }

  const RecordVisitor& visit_;
  RecordSet set_;
  size_t found_ = 0;
  Strings copies_;
  std::set<std::string> visited_;
  std::set<std::string> sources_;
  std::map<std::string, size_t> newest_;  // By series.
  std::map<std::pair<double, double>, std::vector<size_t>> by_content_;
};

}  // namespace

RecordSet load_records(const Strings& paths, const RecordVisitor& visit) {
  Loader loader(visit);
  for (const std::string& path : paths) loader.add(path);
  return std::move(loader).finish();
}

}  // namespace trainbench
