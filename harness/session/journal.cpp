#include "harness/session/journal.h"

#include <utility>

#include "base/error.h"
#include "base/text/console.h"

namespace trainbench {
namespace {

Record provisional(const Record& record) {
  return failed(record, "unfinished",
                "the run has not ended, or was killed before it could say why");
}

}  // namespace

void Journal::open(const std::string& destination) {
  const std::scoped_lock lock(mutex_);
  RecordOutput output(destination);
  output.write_provisional(provisional(record_));
  output_ = output;
}

std::string Journal::path() const {
  const std::scoped_lock lock(mutex_);
  return output_.path().empty() ? "" : std::filesystem::absolute(output_.path());
}

void Journal::set_root_path(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  root_path_ = path;
}

void Journal::edit(const std::function<void(Record&)>& change) {
  const std::scoped_lock lock(mutex_);
  change(record_);
  is_changed_ = true;
}

Record Journal::snapshot() const {
  const std::scoped_lock lock(mutex_);
  return record_;
}

void Journal::save_progress() {
  std::unique_lock lock(mutex_);
  if (!is_root_ || is_closed_ || !std::exchange(is_changed_, false)) return;
  RecordOutput output = output_;
  const Record record = provisional(record_);
  lock.unlock();  // A slow disk must not hold up a timed step.
  try {
    output.write_provisional(record);
  } catch (const InputError&) {
    // The earlier copy stands, and close() reports a disk that stays full.
    edit([](Record&) {});
  }
}

void Journal::record_fault(const Fault& fault) {
  std::string trouble;
  try {
    if (is_root_) {
      close(failed(snapshot(), fault.code, fault.message, fault.rank));
    } else {
      amend_root_record(fault);
    }
  } catch (const std::exception& error) {
    trouble = error.what();
  }
  // Last, because the reader of standard error may be gone.
  print_diagnostic("error", fault.message);
  if (!trouble.empty()) print_diagnostic("error", trouble);
}

void Journal::amend_root_record(const Fault& fault) const {
  const std::scoped_lock lock(mutex_);
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(root_path_, ignored)) return;
  Record record = read_records(root_path_).at(0);
  if (!is_unfinished(record)) return;
  record.problems.erase(record.problems.begin());
  RecordOutput(root_path_).write(failed(record, fault.code, fault.message, fault.rank));
}

void Journal::close(const Record& record) {
  const std::scoped_lock lock(mutex_);
  is_closed_ = true;
  output_.write_or_print(record);
}

}  // namespace trainbench
