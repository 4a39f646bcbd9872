// The manifest. It is JSON, which kubectl reads as it does YAML, and in which text stays text.
#include <algorithm>
#include <cmath>

#include "launch/kubernetes/kubernetes.h"

namespace trainbench {
namespace {

constexpr const char* kGpu = "nvidia.com/gpu";
constexpr int kSshPort = 22;
// So that a job is gone in the end even if whoever submitted it is.
constexpr int kSecondsKept = 86400;

// sshd would start the ranks without the image's variables, which are part of what is measured.
// The operator mounts its key in a folder that all may write, which sshd must not mind. That key
// also serves as the host's, so that the image needs none.
constexpr const char* kWorkerScript =
    "export -p >/dev/shm/environment && mkdir -p /run/sshd && "
    "exec /usr/sbin/sshd -De -o StrictModes=no -h /root/.ssh/id_rsa "
    "-o 'ForceCommand=. /dev/shm/environment; eval \"$SSH_ORIGINAL_COMMAND\"'";

Json list_of(Json item) { return Json().push(std::move(item)); }

// The kubelet expands $(NAME) in commands and variables, and makes $$ one dollar sign.
std::string literal(const std::string& text) {
  std::string result;
  for (const char c : text) result.append(c == '$' ? 2 : 1, c);
  return result;
}

class Manifest {
 public:
  Manifest(const JobRequest& request, const KubernetesOptions& options)
      : request_(request),
        options_(options),
        seconds_(std::llround(std::ceil(request.timeout_seconds))) {}

  [[nodiscard]] Json job() const {
    Json spec = policy();
    spec.add("template", pod("launcher", container(command(), true), true));
    return object("batch/v1", "Job", spec);
  }

  [[nodiscard]] Json mpi_job() const {
    Json sshd = container({"/bin/sh", "-c", kWorkerScript}, true);
    sshd.add("readinessProbe", Json()
                                   .add("tcpSocket", Fields{{"port", kSshPort}})
                                   .add("periodSeconds", 2)
                                   .add("failureThreshold", 30));
    const auto replicas = [](int count, Json pod_template) {
      Json json(Fields{{"replicas", count}, {"restartPolicy", "Never"}});
      return json.add("template", std::move(pod_template));
    };
    Json roles;
    roles.add("Launcher", replicas(1, pod("launcher", container(command(), false), false)));
    roles.add("Worker", replicas(request_.nodes, pod("worker", sshd, true)));
    Json spec(Fields{{"slotsPerWorker", request_.ranks_per_node.value_or(1)},
                     {"launcherCreationPolicy", "WaitForWorkersReady"}});
    spec.add("runPolicy", policy().add("cleanPodPolicy", "Running")).add("mpiReplicaSpecs", roles);
    return object("kubeflow.org/v2beta1", "MPIJob", spec);
  }

 private:
  [[nodiscard]] Json object(const char* version, const char* kind, const Json& spec) const {
    Json metadata(Fields{{"name", request_.name}});
    if (!options_.namespace_name.empty()) metadata.add("namespace", options_.namespace_name);
    metadata.add("labels", Fields{{kJobLabel, request_.name}});
    Json json(Fields{{"apiVersion", version}, {"kind", kind}});
    return json.add("metadata", metadata).add("spec", spec);
  }

  // A retry would rerun a failed gate until it passed.
  [[nodiscard]] Json policy() const {
    return Fields{{"backoffLimit", 0},
                  {"activeDeadlineSeconds", seconds_},
                  {"ttlSecondsAfterFinished", kSecondsKept}};
  }

  [[nodiscard]] Strings command() const {
    const int ranks = request_.nodes * request_.ranks_per_node.value_or(1);
    Strings words;
    const auto add = [&](const Strings& more) {
      words.insert(words.end(), more.begin(), more.end());
    };
    if (ranks > 1) {
      // Without -q, mpirun's banner about a failed rank could cut into the record.
      add({"mpirun", "-q", "--allow-run-as-root", "-np", std::to_string(ranks), "--bind-to",
           "none"});
    }
    if (request_.nodes > 1) {
      add({"--mca", "plm_rsh_args",
           "-o ConnectionAttempts=60 -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null "
           "-o LogLevel=ERROR"});
    } else if (ranks > 1) {
      add({"--oversubscribe", "--mca", "plm_rsh_agent", "/bin/false"});
    }
    add(in_one_stream());
    add({request_.program.empty() ? "trainbench" : request_.program});
    RunLine run = request_.run;
    run.set_default("--output", "-");
    add(run.words());
    return words;
  }

  [[nodiscard]] Json container(Strings words, bool has_ranks) const {
    Json json(Fields{{"name", "trainbench"},
                     {"image", request_.image},
                     {"imagePullPolicy", options_.pull_policy}});
    std::ranges::transform(words, words.begin(), literal);
    json.add("command", words);
    Json variables;
    for (const auto& [name, value] : request_.environment) {
      variables.push(Fields{{"name", name}, {"value", literal(value.text())}});
    }
    if (!variables.is_null()) json.add("env", variables);
    if (!has_ranks) return json;
    if (request_.gpus_per_node > 0) {
      json.add("resources", Json().add("limits", Fields{{kGpu, request_.gpus_per_node}}));
    }
    Json mounts = list_of(Fields{{"name", "shm"}, {"mountPath", "/dev/shm"}});
    for (const auto& [path, claim] : options_.volumes) {
      mounts.push(Fields{{"name", volume_name(mounts)}, {"mountPath", path}});
    }
    return json.add("volumeMounts", mounts);
  }

  static std::string volume_name(const Json& earlier) {
    return fmt::format("volume-{}", earlier.array()->size());
  }

  [[nodiscard]] Json pod(const char* role, const Json& main, bool has_ranks) const {
    const Fields labels{{kJobLabel, request_.name}, {kRoleLabel, role}};
    Json spec;
    spec.add("containers", list_of(main)).add("automountServiceAccountToken", false);
    if (request_.nodes == 1) spec.add("restartPolicy", "Never");
    Json secrets;
    for (const std::string& name : options_.pull_secrets) secrets.push(Fields{{"name", name}});
    if (!secrets.is_null()) spec.add("imagePullSecrets", secrets);
    if (has_ranks) add_placement(spec, labels);
    // A service mesh's sidecar would outlive the run, and come between the ranks.
    Json metadata;
    metadata.add("labels", labels).add("annotations", Fields{{"sidecar.istio.io/inject", "false"}});
    return Json().add("metadata", metadata).add("spec", spec);
  }

  void add_placement(Json& spec, const Fields& labels) const {
    Json volumes = list_of(Json().add("name", "shm").add("emptyDir", Fields{{"medium", "Memory"}}));
    for (const auto& [path, claim] : options_.volumes) {
      volumes.push(Json()
                       .add("name", volume_name(volumes))
                       .add("persistentVolumeClaim", Fields{{"claimName", claim}}));
    }
    spec.add("volumes", volumes);
    if (!options_.node_selector.empty()) spec.add("nodeSelector", options_.node_selector);
    if (request_.gpus_per_node > 0) {
      spec.add("tolerations", list_of(Fields{{"key", kGpu}, {"operator", "Exists"}}));
    }
    if (request_.nodes == 1) return;
    // Two workers on one machine would pass for two nodes.
    Json apart;
    apart.add("labelSelector", Json().add("matchLabels", labels));
    apart.add("topologyKey", "kubernetes.io/hostname");
    const Json rule = Json().add("requiredDuringSchedulingIgnoredDuringExecution", list_of(apart));
    spec.add("affinity", Json().add("podAntiAffinity", rule));
    // The job's own deadline starts only with its launcher. This one is later, so as not to hide
    // it.
    spec.add("activeDeadlineSeconds", std::min<int64_t>(2 * seconds_, INT32_MAX));
  }

  const JobRequest& request_;
  const KubernetesOptions& options_;
  int64_t seconds_;
};

}  // namespace

Json kubernetes_manifest(const JobRequest& request, const KubernetesOptions& options) {
  if (request.image.empty()) throw InputError("--image is required: it must hold trainbench");
  const Manifest manifest(request, options);
  return request.nodes > 1 ? manifest.mpi_job() : manifest.job();
}

}  // namespace trainbench
