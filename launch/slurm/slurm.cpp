#include "launch/slurm/slurm.h"

#include <cstdlib>

#include "base/system/files.h"
#include "base/system/host.h"
#include "launch/job/client.h"

namespace trainbench {
namespace {

namespace fs = std::filesystem;
using Phase = JobState::Phase;

constexpr size_t kMaxLogBytes = size_t{256} << 20;

// sbatch expands %j and the like in a file's name, unless the name has a backslash.
std::string literal_pattern(const std::string& path) {
  const bool has_backslash = path.find('\\') != std::string::npos;
  return has_backslash ? escaped(path, "\\", '\\') : escaped(path, "%", '%');
}

// A default such as SQUEUE_PARTITION would hide our job from us.
void unset_filter_variables() {
  for (const auto& [name, value] : environment_variables()) {
    if (name.starts_with("SQUEUE_") || name.starts_with("SCANCEL_")) ::unsetenv(name.c_str());
  }
}

Phase phase_of(const std::string& state) {
  if (state == "COMPLETED") return Phase::kSucceeded;
  if (state == "TIMEOUT" || state == "DEADLINE") return Phase::kTimedOut;
  const bool is_over = includes({"FAILED", "CANCELLED", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL",
                                 "OUT_OF_MEMORY", "REVOKED", "SPECIAL_EXIT"},
                                state);
  return is_over ? Phase::kFailed : Phase::kActive;
}

class Slurm final : public Platform {
 public:
  Slurm(JobRequest request, SlurmOptions options)
      : request_(std::move(request)), options_(std::move(options)) {}

  [[nodiscard]] std::string specification() const override {
    JobRequest request = request_;
    // A container may not see the folder that the job starts in.
    request.run.set_default("--output", options_.container.empty() ? "./" : "-");
    return sbatch_script(request, options_);
  }

  void submit(Client& client) override {
    unset_filter_variables();
    // A file, unlike a line of the log, is there even if the job is killed.
    folder_.emplace(fs::absolute(options_.shared_folder) / (".trainbench-" + request_.name));
    request_.run.values("--output") = {record_path()};
    write_file(client.file("job.sh"), sbatch_script(request_, options_, folder_->path()));
    // Given again here, since SBATCH_* variables win over the script.
    const Reply reply =
        client.call({"sbatch", "--parsable", "--no-requeue", "--job-name=" + request_.name,
                     "--output=" + literal_pattern(log_path()),
                     "--error=" + literal_pattern(log_path()), client.file("job.sh")});
    const Strings parts = split(split(trim(reply.require("job_refused")), '\n').back(), ';');
    if (!parse_integer(parts.front())) {
      throw RunError("job_refused", "sbatch printed {}, not a job's number", quote(reply.output));
    }
    id_ = parts.front();
    if (parts.size() > 1) cluster_ = "--clusters=" + parts[1];
  }

  JobState poll(Client& client) override {
    const Reply reply = client.call(
        on_cluster({"squeue", "--noheader", "--states=all", "--jobs=" + id_, "--format=%T|%r"}));
    JobState state{Phase::kFailed, "unknown to Slurm"};
    if (!reply.mentions("Invalid job id")) {
      const Strings fields = split(split(trim(reply.require("no_answer")), '\n').back(), '|');
      if (fields.size() > 1) state = {phase_of(fields[0]), fields[0]};
      if (fields.size() > 1 && fields[1] != "None") state.description += " (" + fields[1] + ")";
    }
    has_ended_ = state.phase != Phase::kActive;
    state.description += ", number " + id_;
    return state;
  }

  std::string log(Client& /*client*/) override {
    try {
      return read_file(log_path(), kMaxLogBytes);
    } catch (const InputError& error) {
      throw RunError("no_answer", "{} (the nodes must share --shared-folder)", error.what());
    }
  }

  void stop(Client& client) override {
    if (has_ended_ || !folder_) return;
    client.call(stop_command()).require("no_answer");
    // The ranks complete their record as they go; one that is slow to die is Slurm's to kill.
    for (int i = 0; i < 20 && !id_.empty() && poll(client).phase == Phase::kActive; ++i) {
      client.sleep(0.5);
    }
  }

  std::optional<Record> stored_record(Client& /*client*/) override {
    // Listing the folder makes NFS forget what it knew of the file.
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_->path())) {
      if (entry.path() == record_path()) return read_records(record_path()).at(0);
    }
    return std::nullopt;
  }

  // It cancels by name, since a submission that was cut short gave no number.
  [[nodiscard]] Strings stop_command() const override {
    return on_cluster({"scancel", "--name=" + request_.name});
  }

 private:
  [[nodiscard]] fs::path log_path() const { return folder_->path() / "log"; }
  [[nodiscard]] fs::path record_path() const { return folder_->path() / "record.json"; }

  [[nodiscard]] Strings on_cluster(Strings words) const {
    if (!cluster_.empty()) words.push_back(cluster_);
    return words;
  }

  JobRequest request_;
  SlurmOptions options_;
  std::optional<ScratchFolder> folder_;
  std::string id_;
  std::string cluster_;
  bool has_ended_ = false;
};

}  // namespace

std::unique_ptr<Platform> slurm_platform(const JobRequest& request, const SlurmOptions& options) {
  return std::make_unique<Slurm>(request, options);
}

}  // namespace trainbench
