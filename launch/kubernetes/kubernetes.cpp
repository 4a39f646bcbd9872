#include "launch/kubernetes/kubernetes.h"

#include "base/clock.h"
#include "base/system/files.h"
#include "launch/job/client.h"

namespace trainbench {
namespace {

using Phase = JobState::Phase;

// A registry may be down for a moment, but a misspelt image would hold its GPUs all night.
constexpr double kPullSeconds = 300;

std::string explained(const Json& status) {
  const std::string message = text_at(status, {"message"});
  return text_at(status, {"reason"}) + (message.empty() ? "" : ": " + message);
}

// Why the pod is not running, or has failed; empty if all is well.
std::string trouble_of(const Json& pod) {
  if (member_at(pod, {"status", "reason"}) != nullptr) return explained(*pod.find("status"));
  for (const Json& container : items_at(pod, {"status", "containerStatuses"})) {
    if (const Json* waiting = member_at(container, {"state", "waiting"}))
      return explained(*waiting);
    const Json* ended = member_at(container, {"state", "terminated"});
    if (ended != nullptr && text_at(*ended, {"exitCode"}) != "0") {
      return fmt::format("status {}, {}", text_at(*ended, {"exitCode"}), explained(*ended));
    }
  }
  for (const Json& condition : items_at(pod, {"status", "conditions"})) {
    if (text_at(condition, {"reason"}) == "Unschedulable") return explained(condition);
  }
  return "";
}

std::optional<JobState> ending_of(const Json& job) {
  for (const Json& condition : items_at(job, {"status", "conditions"})) {
    const std::string type = text_at(condition, {"type"});
    if (text_at(condition, {"status"}) != "True") continue;
    if (type == "Complete" || type == "Succeeded") return JobState{Phase::kSucceeded, type};
    if (type != "Failed") continue;
    const bool is_late = text_at(condition, {"reason"}).starts_with("DeadlineExceeded");
    return JobState{is_late ? Phase::kTimedOut : Phase::kFailed,
                    "Failed (" + explained(condition) + ")"};
  }
  return std::nullopt;
}

class Kubernetes final : public Platform {
 public:
  Kubernetes(const JobRequest& request, KubernetesOptions options)
      : options_(std::move(options)),
        manifest_(kubernetes_manifest(request, options_)),
        name_(request.name),
        resource_((request.nodes > 1 ? "mpijobs.kubeflow.org/" : "jobs.batch/") + name_) {}

  [[nodiscard]] std::string specification() const override { return manifest_; }

  void submit(Client& client) override {
    write_file(client.file("job.json"), manifest_);
    const Reply reply = client.call(kubectl({"create", "--filename", client.file("job.json")}));
    if (reply.error.empty()) return;
    const bool lacks_operator = reply.mentions("no matches for kind");
    throw RunError("job_refused", "{}{}", reply.error,
                   lacks_operator ? "; several nodes need Kubeflow's MPI operator" : "");
  }

  JobState poll(Client& client) override {
    const Reply reply =
        client.call(kubectl({"get", resource_, "--ignore-not-found", "--output=json"}));
    if (trim(reply.require("no_answer")).empty()) return {Phase::kFailed, "deleted by another"};
    const std::optional<JobState> ending = ending_of(reply.json("no_answer"));
    const Pods pods = read_pods(client);
    JobState state = ending.value_or(JobState{.description = pods.phase});
    if (!pods.trouble.empty() && state.phase != Phase::kSucceeded) {
      state.description += " (" + pods.trouble + ")";
    }
    if (!pods.cannot_pull) pulled_at_ = now_seconds();
    if (!ending && (pods.cannot_start || now_seconds() - pulled_at_ > kPullSeconds)) {
      state.phase = Phase::kFailed;
    }
    return state;
  }

  std::string log(Client& client) override {
    if (launcher_.empty() || is_deleted_) return "";
    return client.call(kubectl({"logs", launcher_, "--container=trainbench"})).require("no_answer");
  }

  void stop(Client& client) override {
    client.call(stop_command()).require("no_answer");
    is_deleted_ = true;
  }

  [[nodiscard]] Strings stop_command() const override {
    return kubectl({"delete", resource_, "--ignore-not-found", "--wait=false"});
  }

 private:
  struct Pods {
    std::string phase = "Pending";
    std::string trouble;
    bool cannot_pull = false;
    bool cannot_start = false;
  };

  Pods read_pods(Client& client) {
    const std::string selector = fmt::format("--selector={}={}", kJobLabel, name_);
    const Reply reply = client.call(kubectl({"get", "pods", selector, "--output=json"}));
    Pods pods;
    bool has_failed_worker = false;
    for (const Json& pod : items_at(reply.json("no_answer"), {"items"})) {
      const std::string name = text_at(pod, {"metadata", "name"});
      const std::string phase = text_at(pod, {"status", "phase"});
      const std::string trouble = trouble_of(pod);
      const bool is_launcher = text_at(pod, {"metadata", "labels", kRoleLabel}) == "launcher";
      // The first launcher is the only one whose result may count.
      if (is_launcher && phase != "Pending" && launcher_.empty()) launcher_ = name;
      if (is_launcher) pods.phase = phase;
      has_failed_worker = has_failed_worker || (!is_launcher && phase == "Failed");
      if (!trouble.empty() && (pods.trouble.empty() || phase == "Failed")) {
        pods.trouble = name + ": " + trouble;
      }
      pods.cannot_pull = pods.cannot_pull || trouble.starts_with("ImagePullBackOff") ||
                         trouble.starts_with("ErrImagePull");
      pods.cannot_start = pods.cannot_start || trouble.starts_with("InvalidImageName") ||
                          trouble.starts_with("ErrImageNeverPull");
    }
    // The operator would wait for that worker for ever.
    pods.cannot_start = pods.cannot_start || (has_failed_worker && launcher_.empty());
    return pods;
  }

  [[nodiscard]] Strings kubectl(Strings words) const {
    if (!options_.context.empty()) words.push_back("--context=" + options_.context);
    if (!options_.namespace_name.empty()) words.push_back("--namespace=" + options_.namespace_name);
    words.insert(words.begin(), "kubectl");
    return words;
  }

  KubernetesOptions options_;
  std::string manifest_;
  std::string name_;
  std::string resource_;
  std::string launcher_;
  double pulled_at_ = now_seconds();  // The last time that no image pull was failing.
  bool is_deleted_ = false;
};

}  // namespace

std::unique_ptr<Platform> kubernetes_platform(const JobRequest& request,
                                              const KubernetesOptions& options) {
  return std::make_unique<Kubernetes>(request, options);
}

}  // namespace trainbench
