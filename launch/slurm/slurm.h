// Jobs on Slurm, through sbatch, squeue and scancel.
#pragma once

#include <filesystem>
#include <memory>

#include "launch/job/job.h"

namespace trainbench {

struct SlurmOptions {
  Strings directives;     // From sbatch_directive().
  std::string container;  // "pyxis", "apptainer", or empty.
  bool shares_nodes = false;
  std::string shared_folder = ".";
};

// "partition=gpu" or "--partition=gpu" as it stands after #SBATCH. Throws InputError for any other
// form, and for the options that a gate must keep.
std::string sbatch_directive(std::string_view option);

// A container also gets to see `mounted`, if that is given.
std::string sbatch_script(const JobRequest& request, const SlurmOptions& options,
                          const std::filesystem::path& mounted = {});

std::unique_ptr<Platform> slurm_platform(const JobRequest& request, const SlurmOptions& options);

}  // namespace trainbench
