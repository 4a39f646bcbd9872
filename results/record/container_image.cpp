#include "results/record/container_image.h"

#include <re2/re2.h>

#include <algorithm>

#include "base/error.h"
#include "base/system/files.h"
#include "base/text/text.h"
#include "base/text/version.h"

namespace trainbench {
namespace {

constexpr size_t kMaxReferenceLength = 1024;

struct Name {
  std::string host;
  Strings path;
  Strings tag;  // Split at dashes.
};

// Only a repository named as its publishers name theirs counts: "my-pytorch-app:3" is not
// PyTorch 3.
std::string framework_of(const Name& name) {
  static const RE2 pattern(
      "(?:pr-|beta-|nightly-|sagemaker-)?"
      "((?:huggingface|stabilityai)[-_](?:pytorch|tensorflow)|"
      "pytorch|tensorflow|mxnet|jax|autogluon|dgl|paddlepaddle)"
      "(?:-(?:training|inference|trcomp|neuronx?|graviton|arm64|habana|eia|nightly))*");
  std::string framework;
  if (name.path == Strings{"mxnet", "python"}) return "mxnet";
  if (!RE2::FullMatch(name.path.back(), pattern, &framework)) return "";
  std::ranges::replace(framework, '-', '_');
  return framework;
}

// NGC's 24.01 is a release of the container, wherever it is mirrored; ROCm tags lead with ROCm's.
std::string version_of(const Name& name) {
  static const RE2 release(R"((?:1[7-9]|[2-9]\d)\.\d\d(?:\.\d+)?)");
  const std::string& first = name.tag.front();
  if (name.host == "nvcr.io" || RE2::FullMatch(first, release)) return "";
  if (first.find('.') == std::string::npos || !Version::parse(first)) return "";
  std::string version = first.substr(first.starts_with('v') ? 1 : 0);
  static const RE2 prerelease(R"((?:a|b|rc|dev)\d+)");
  if (name.tag.size() > 1 && RE2::FullMatch(name.tag[1], prerelease)) version += name.tag[1];
  return version;
}

void read_token(const std::string& token, Fields& build) {
  static const RE2 packed_cuda(R"(cu(\d{1,2})(\d))");
  static const RE2 dotted_cuda(R"(cuda(\d{1,2}(?:\.\d+){0,2}))");
  static const RE2 python(R"((?:py|python)([23])\.?(\d{0,2}))");
  std::string major;
  std::string minor;
  if (includes({"cpu", "gpu", "neuron", "neuronx", "hpu"}, token)) {
    build["processor"] = token;
  } else if (RE2::FullMatch(token, packed_cuda, &major, &minor)) {
    // "cu12" is CUDA 12, while "cu92" is 9.2.
    build["cuda"] = major == "1" ? major + minor : major + "." + minor;
  } else if (RE2::FullMatch(token, dotted_cuda, &major)) {
    build["cuda"] = major;
  } else if (RE2::FullMatch(token, python, &major, &minor)) {
    build["python"] = minor.empty() ? major : major + "." + minor;
  }
}

void describe(const Name& name, Fields& build) {
  if (const std::string framework = framework_of(name); !framework.empty()) {
    build["framework"] = framework;
    if (const std::string version = version_of(name); !version.empty()) build["version"] = version;
  }
  for (const std::string& token : name.tag) read_token(token, build);
  const bool nvidia = name.path.size() > 1 && name.path[name.path.size() - 2] == "nvidia";
  if (nvidia && name.path.back() == "cuda" && Version::parse(name.tag.front())) {
    build["cuda"] = name.tag.front();
  }
  const bool for_gpus = build.contains("cuda") || (nvidia && build.contains("framework"));
  if (for_gpus && !build.contains("processor")) build["processor"] = "gpu";
}

}  // namespace

Fields parse_image_reference(std::string_view reference) {
  static const RE2 pattern(
      R"((?:docker://)?(?:(localhost(?::\d+)?|[a-z0-9-]+(?:\.[a-z0-9-]+)+(?::\d+)?|)"
      R"((?:[a-z0-9-]+|\[[0-9a-f:]+\]):\d+)[/#])?)"
      R"(([a-z0-9][\w.-]*(?:/[a-z0-9][\w.-]*)*)(?::(\w[\w.-]{0,127}))?)"
      R"((?:@(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}))?)");
  reference = trim(reference);
  std::string host;
  std::string path;
  std::string tag;
  std::string digest;
  if (reference.size() > kMaxReferenceLength ||
      !RE2::FullMatch(lower(reference), pattern, &host, &path, &tag, &digest)) {
    throw InputError("{} is not an image reference: [host[:port]/]path[:tag][@sha256:DIGEST]",
                     quote(reference));
  }
  std::ranges::replace(tag, '_', '-');
  Fields build{{"image", reference}};
  if (!digest.empty()) build["digest"] = digest;
  describe({.host = host, .path = split(path, '/'), .tag = split(tag, '-')}, build);
  return build;
}

std::string normal_instance_type(std::string_view name) {
  const std::string type = lower(trim(name));
  return type.starts_with("ml.") ? type.substr(3) : type;
}

std::string instance_type_from_dmi(const std::filesystem::path& dmi) {
  try {
    // Xen instances and other makers put a model of machine here, which is no instance type.
    if (trim(read_file(dmi / "sys_vendor", 65536)) != "Amazon EC2") return "";
    const std::string type = normal_instance_type(read_file(dmi / "product_name", 65536));
    return type.find('.') != std::string::npos ? type : "";
  } catch (const InputError&) {
    return "";  // Many containers and boards have no DMI.
  }
}

}  // namespace trainbench
