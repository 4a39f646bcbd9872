#include "cli/judge/import_options.h"

namespace trainbench {

MetricChoice read_metric(const std::string& text, ImportOptions& options) {
  const size_t equals = text.find('=');
  MetricChoice metric = MetricChoice::parse(text.substr(0, equals));
  if (equals != std::string::npos)
    metric.name = options.patterns.add(metric.name, text.substr(equals + 1));
  return metric;
}

void declare_import_options(Command& command, ImportOptions& options) {
  const auto field_of_option = [](const std::string& name) {
    return join(split(name.substr(2), '-'), "_");
  };
  const auto text_field = [&](const std::string& name, const char* value_name, const char* help) {
    command.add(name, value_name, help,
                [&options, field = field_of_option(name)](const std::string& text) {
                  const bool gpu = field == "device" && lower(text) == "gpu";
                  options.workload[field] = gpu ? "cuda" : lower(text);
                });
  };
  const auto count_field = [&](const std::string& name, const char* help) {
    command.add(name, "N", help,
                [&options, field = field_of_option(name)](const std::string& text) {
                  options.workload[field] = read_integer(text, {.min = 1});
                });
  };
  command.choice("--format", options.format, import_formats(), "Default: recognised by content");
  text_field("--model", "NAME", "The network, such as resnet50");
  text_field("--mode", "NAME", "train or infer");
  text_field("--device", "NAME", "cpu or cuda");
  text_field("--precision", "NAME", "Such as fp16");
  text_field("--data", "NAME", "Such as synthetic or imagenet");
  count_field("--batch-size", "Images a rank in one step");
  count_field("--epoch-size", "Images in an epoch, over all ranks");
  count_field("--nodes", "Machines in the job; gives images_per_sec_per_node");
  count_field("--ranks", "Devices in the job; gives images_per_sec_per_rank");
  command.add("--hardware", "NAME", "The GPU or CPU model",
              [&options](const std::string& text) { options.hardware["name"] = text; });
  command.integer("--epochs", options.epochs, {.min = 1}, "A log with fewer is invalid");
  command.integer("--steps", options.steps, {.min = 1}, "A log with fewer is invalid");
}

}  // namespace trainbench
