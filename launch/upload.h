// Lays results out as AWS Deep Learning Containers (DLC) store theirs, and sends them to S3.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "base/text/text.h"
#include "results/record/record.h"

namespace trainbench {

class Upload {
 public:
  struct Item {
    std::filesystem::path file;
    std::string text;  // Sent in place of a file that holds several records.
  };

  // The records in these files and folders, with their logs, and any decisions and nights' reports.
  explicit Upload(const Strings& paths);

  // By key, below the prefix. A key depends only on its record, so sending twice does no harm.
  [[nodiscard]] const std::map<std::string, Item>& items() const { return items_; }
  [[nodiscard]] size_t records() const { return records_; }
  // A message for each path that is absent or cannot be read.
  [[nodiscard]] const Strings& left_out() const { return left_out_; }

  // Changes nothing local. Throws InputError.
  void send(const std::string& url) const;

 private:
  void add_records(const std::filesystem::path& file);
  void add_if_present(const std::string& key, const std::filesystem::path& file);

  std::map<std::string, Item> items_;
  size_t records_ = 0;
  Strings left_out_;
};

}  // namespace trainbench
