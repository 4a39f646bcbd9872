#include "results/logs/formats/format.h"

namespace trainbench::logs {

const std::vector<Format>& log_formats() {
  static const std::vector<Format> formats{
      tf_format(),          horovod_format(),     nccl_tests_format(),
      mlperf_format(),      mxnet_format(),       pytorch_format(),
      keras_format(),       huggingface_format(), pytorch_imagenet_format(),
      torchvision_format(), timm_format(),        lightning_format(),
      dllogger_format(),    gluoncv_format(),     gluonnlp_format(),
      dgl_format()};
  return formats;
}

}  // namespace trainbench::logs
