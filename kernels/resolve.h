// Turns ops into kernel arguments.
#pragma once

#include "kernels/arguments.h"
#include "kernels/backend.h"

namespace trainbench {

ImageArgs resolve(const Binding& b, const ConvertImages& op);
StatisticsArgs resolve(const Binding& b, const NormFromBatch& op);
StatisticsArgs resolve(const Binding& b, const NormFromRunning& op);
ActivateArgs resolve(const Binding& b, const Activate& op);
PoolArgs resolve(const Binding& b, const ActivatePool& op);
GradientArgs resolve(const Binding& b, const ActivationBackward& op);
GradientArgs resolve(const Binding& b, const NormGradient& op);
DropoutArgs resolve(const Binding& b, const Dropout& op);
LossArgs resolve(const Binding& b, const Loss& op);
UpdateArgs resolve(const Binding& b, const Update& op);

}  // namespace trainbench
