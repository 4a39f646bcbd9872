// `trainbench train`: the entry point inside a SageMaker training container.
#include "cli/commands.h"
#include "cli/launch/remote_run.h"
#include "launch/sagemaker/container.h"
#include "launch/sagemaker/sagemaker.h"

namespace trainbench {

Command train_command() {
  Command command("train", "Run inside a SageMaker training container, as its entry point",
                  "SAGEMAKER_BASE_DIR=/opt/ml trainbench train");
  command.own_record = ContainerFolders().record;
  command.action = [] { return train(empty_run_line(), plan_run); };
  return command;
}

}  // namespace trainbench
