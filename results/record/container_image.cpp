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
  std::string tag;  // With dashes for underscores.

  [[nodiscard]] bool is_from(const Strings& publishers) const {
    return std::any_of(path.begin(), path.end() - 1,
                       [&](const std::string& part) { return includes(publishers, part); });
  }
  [[nodiscard]] bool is_nvidia() const {
    return path.size() > 1 && path[path.size() - 2] == "nvidia";
  }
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

// The version that the tag starts with. NGC's 24.01 is a release of the container, wherever it is
// mirrored, and Graphcore's number is its SDK's.
std::string leading_version(const Name& name) {
  static const RE2 release(R"((?:1[7-9]|[2-9]\d)\.\d\d(?:\.\d+)?)");
  const Strings tokens = split(name.tag, '-');
  const std::string& first = tokens.front();
  if (name.host == "nvcr.io" || name.is_from({"graphcore"}) || RE2::FullMatch(first, release))
    return "";
  if (first.find('.') == std::string::npos || !Version::parse(first)) return "";
  std::string version = first.substr(first.starts_with('v') ? 1 : 0);
  static const RE2 prerelease(R"((?:a|b|rc|dev)\d+)");
  if (tokens.size() > 1 && RE2::FullMatch(tokens[1], prerelease)) version += tokens[1];
  return version;
}

void read_token(const std::string& token, Fields& build) {
  static const RE2 packed_cuda(R"(cu(\d{1,2})(\d))");
  static const RE2 packed_cuda_patch(R"(cu(?:da)?(1\d)(\d)(\d))");
  static const RE2 dotted_cuda(R"(cuda(\d{1,2}(?:\.\d+){0,2}))");
  static const RE2 python(R"((?:py|python)([23])\.?(\d{0,2}))");
  std::string major;
  std::string minor;
  std::string patch;
  if (includes({"cpu", "gpu", "neuron", "neuronx", "hpu"}, token)) {
    build["processor"] = token;
  } else if (RE2::FullMatch(token, packed_cuda, &major, &minor)) {
    // "cu12" is CUDA 12, while "cu92" is 9.2.
    build["cuda"] = major == "1" ? major + minor : major + "." + minor;
  } else if (RE2::FullMatch(token, packed_cuda_patch, &major, &minor, &patch)) {
    build["cuda"] = join({major, minor, patch}, ".");
  } else if (RE2::FullMatch(token, dotted_cuda, &major)) {
    build["cuda"] = major;
  } else if (RE2::FullMatch(token, python, &major, &minor)) {
    build["python"] = minor.empty() ? major : major + "." + minor;
  }
}

void read_tag(const Name& name, Fields& build) {
  // Some publishers put a dash before the number. A token in one piece wins over these.
  static const RE2 dashed_cuda(R"((?:^|-)cuda-(\d{1,2}(?:\.\d+){1,2})(?:-|$))");
  static const RE2 dashed_python(R"((?:^|-)python-([23]\.\d+)(?:-|$))");
  std::string number;
  if (RE2::PartialMatch(name.tag, dashed_cuda, &number)) build["cuda"] = number;
  if (RE2::PartialMatch(name.tag, dashed_python, &number)) build["python"] = number;
  const Strings tokens = split(name.tag, '-');
  for (const std::string& token : tokens) read_token(token, build);
  if (name.is_nvidia() && name.path.back() == "cuda" && Version::parse(tokens.front())) {
    build["cuda"] = tokens.front();
  }
}

// Google says everything in the repository's name, "tf2-cu123.2-17.py310", and its tags number the
// image's own releases. Without the "2-17", such a name could be anyone's.
bool read_google_name(const Name& name, Fields& build) {
  static const RE2 pattern(R"(([\w-]+)-(cpu|gpu|tpu|xla|cu\d+)(?:\.(\d+)-(\d+))?((?:\.[\w-]+)*))");
  static const RE2 python(R"(\.(?:py|cp)(3\d+))");
  static const NamedValues<std::string> frameworks{
      {"tf", "tensorflow"},
      {"tf2", "tensorflow"},
      {"tf_opt", "tensorflow"},
      {"pytorch", "pytorch"},
      {"huggingface-pytorch-training", "huggingface_pytorch"},
      {"huggingface-pytorch-inference", "huggingface_pytorch"}};
  std::string family;
  std::string processor;
  std::string major;
  std::string minor;
  std::string rest;
  if (!RE2::FullMatch(name.path.back(), pattern, &family, &processor, &major, &minor, &rest))
    return false;
  if (major.empty() && !name.is_from({"deeplearning-platform-release", "vertex-ai",
                                      "vertex-ai-restricted", "cloud-aiplatform"})) {
    return false;
  }
  if (const std::string* framework = frameworks.find(family)) {
    build["framework"] = *framework;
    if (!major.empty()) build["version"] = major + "." + minor;
  }
  if (processor == "tpu") build["processor"] = processor;
  read_token(processor, build);
  if (std::string digits; RE2::PartialMatch(rest, python, &digits))
    read_token("py" + digits, build);
  return true;
}

// RunPod has had three kinds of tag, and only in one is the first number the framework's:
// "3.10-2.0.1-118", "2.4.0-py3.11-cuda12.4.1" and "1.0.2-cu1281-torch280". The first and the last
// are known by their shape, wherever they are mirrored.
bool read_runpod_name(const Name& name, Fields& build) {
  static const RE2 python_first(R"((3\.\d+)-(\d\.\d+\.\d+)(?:-(1\d)\.?(\d))?(?:-.*)?)");
  static const RE2 framework_first(R"(-py3\.\d)");
  static const RE2 packed_cuda(R"((?:^|-)cu1\d{3}(?:-|$))");
  static const RE2 packed_torch(R"((?:^|-)(?:py)?torch(\d)(\d{1,2})(\d)(?:-|$))");
  const bool is_pytorch = includes({"pytorch", "pytorch-cluster"}, name.path.back());
  const bool is_own =
      name.is_from({"runpod"}) || (is_pytorch && RE2::PartialMatch(name.tag, packed_cuda));
  std::string python;
  std::string version;
  std::string major;
  std::string minor;
  std::string patch;
  if (is_pytorch && RE2::FullMatch(name.tag, python_first, &python, &version, &major, &minor)) {
    build.update({{"framework", "pytorch"}, {"version", version}, {"python", python}});
    if (!major.empty()) build["cuda"] = major + "." + minor;
    return true;
  }
  if (is_own && RE2::PartialMatch(name.tag, packed_torch, &major, &minor, &patch)) {
    build.update({{"framework", "pytorch"}, {"version", join({major, minor, patch}, ".")}});
    return true;
  }
  if (!is_own || RE2::PartialMatch(name.tag, framework_first)) return false;
  if (const std::string framework = framework_of(name); !framework.empty())
    build["framework"] = framework;
  return true;
}

void read_usual_name(const Name& name, Fields& build) {
  // Where a tag names PyTorch again, its first number is something else. Without its dots the
  // version is not known: "torch210" may be 2.1.0 or 2.10.
  static const RE2 named(R"((?:^|-)(?:py)?torch-?(?:release-)?(?:(\d+(?:\.\d+)+)|\d+)(?:-|$))");
  const std::string framework = framework_of(name);
  if (framework.empty()) return;
  build["framework"] = framework;
  std::string version;
  if (framework != "pytorch" || !RE2::PartialMatch(name.tag, named, &version))
    version = leading_version(name);
  if (!version.empty()) build["version"] = version;
}

void describe(const Name& name, Fields& build) {
  if (!read_google_name(name, build) && !read_runpod_name(name, build))
    read_usual_name(name, build);
  read_tag(name, build);
  const bool for_gpus = build.contains("cuda") || (name.is_nvidia() && build.contains("framework"));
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
  describe({.host = host, .path = split(path, '/'), .tag = tag}, build);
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
