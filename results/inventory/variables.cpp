#include "results/inventory/variables.h"

#include <re2/re2.h>

#include "base/text/text.h"

namespace trainbench {

Fields speed_settings(const Variables& variables) {
  constexpr size_t kLongestValue = 500;
  static const RE2 allowed(
      "(?i)(nccl|fi|ofi_nccl|efa|rdmav|ucx|gloo|horovod|ompi_mca|cuda|cudnn|cublas|cublaslt|omp|"
      "gomp|kmp|onednn|dnnl|mkldnn|mkl|openblas|xla|tf|torch|pytorch|torchinductor|torchdynamo|"
      "aten|malloc)_.+|nvidia_tf32_override|glibc_tunables|ld_preload|pythonpath");
  // An environment list or a launch agent's arguments can carry anything. Terraform has TF_ too.
  static const RE2 secret_name(
      "(?i)key|token|secret|pass|cred|auth|_pat$|env_list|_rsh_|^tf_(var|cli|cloud|http)_");
  static const RE2 secret_value(
      R"((?i)://[^/\s]*@|(key|token|secret|password|signature|sig)\w*[=:])"
      R"(|\b(bearer |gh[opsu]_|github_pat_|hf_[a-z]{20}|akia[a-z0-9]{16}))");
  static const RE2 of_one_launch(
      "(?i)ompi_mca_(orte_.*|ess.*|pmix|initial_.*|shmem_runtime_.*|plm|num_.*)|tf_config");
  Fields settings;
  for (const auto& [name, value] : variables) {
    if (RE2::FullMatch(name, allowed) && !RE2::PartialMatch(name, secret_name) &&
        !RE2::FullMatch(name, of_one_launch) && !RE2::PartialMatch(value, secret_value))
      settings[name] = value.substr(0, kLongestValue);
  }
  return settings;
}

}  // namespace trainbench
