// `trainbench upload`: send records and their logs to S3.
#include "launch/upload.h"

#include "base/error.h"
#include "base/text/console.h"
#include "cli/commands.h"
#include "launch/s3.h"

namespace trainbench {
namespace {

struct UploadCommandOptions {
  Strings records;
  std::string url;
  bool dry_run = false;
};

int upload(const UploadCommandOptions& options) {
  const Upload upload(options.records);
  for (const std::string& message : upload.left_out()) print_diagnostic("error", message);
  if (options.dry_run) {
    for (const auto& [key, item] : upload.items()) {
      print_output(printable(item.file.string() + " -> " + options.url + key) + "\n");
    }
  } else if (upload.records() > 0) {
    try {
      upload.send(options.url);
    } catch (const InputError& error) {
      throw RunError("upload_failed", "{}", error.what());
    }
    print_output(fmt::format("uploaded {} and {} to {}\n", count_of(upload.records(), "record"),
                             count_of(upload.items().size() - upload.records(), "other file"),
                             printable(options.url)));
  }
  return exit_status(upload.left_out().empty() ? Verdict::kPass : Verdict::kError);
}

}  // namespace

Command upload_command() {
  Command command("upload", "Send records and their logs to S3",
                  "trainbench upload results/ --to s3://bucket/nightly");
  auto& options = command.state<UploadCommandOptions>();
  command.texts("RECORD", "RECORD", options.records, "Files or folders; - is standard input");
  command
      .value("--to", "s3://BUCKET/PREFIX", options.url, s3_folder,
             "Below it, results go by framework and version")
      .required = true;
  command.flag("--dry-run", options.dry_run, "Print where each file would go");
  command.action = [&options] { return upload(options); };
  return command;
}

}  // namespace trainbench
