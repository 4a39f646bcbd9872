// The record of a run in progress, kept on disk so that a killed job still leaves one.
#pragma once

#include <functional>
#include <mutex>

#include "distributed/watchdog.h"
#include "results/record/record.h"

namespace trainbench {

// The main thread edits it and the watchdog's thread writes it.
class Journal {
 public:
  Journal(Record record, bool is_root) : record_(std::move(record)), is_root_(is_root) {}

  // On rank 0. Replaces whatever an earlier run left there, which must not pass for this one.
  void open(const std::string& destination);
  [[nodiscard]] std::string path() const;
  // On other ranks: where rank 0 writes, in case it is lost and this host sees the same file.
  void set_root_path(const std::string& path);

  void edit(const std::function<void(Record&)>& change);
  [[nodiscard]] Record snapshot() const;

  void save_progress();
  void record_fault(const Fault& fault);
  // Writes the final record. If it cannot, prints it and throws RunError.
  void close(const Record& record);

 private:
  void amend_root_record(const Fault& fault) const;

  mutable std::mutex mutex_;
  Record record_;
  bool is_root_;
  bool is_changed_ = false;
  bool is_closed_ = false;
  RecordOutput output_;
  std::string root_path_;
};

}  // namespace trainbench
