# Adds trainbench to any image that has CUDA 12 or 13 and cuDNN 9. From the top of the checkout:
#   docker build -f deploy/Dockerfile --build-arg BASE=IMAGE -t IMAGE-trainbench .
ARG BASE=nvidia/cuda:12.6.3-cudnn-runtime-ubuntu22.04

FROM mambaorg/micromamba:2.0.5 AS micromamba

FROM ${BASE}
USER root
RUN --mount=from=micromamba,source=/bin/micromamba,target=/usr/local/bin/micromamba \
    --mount=target=/src \
    /src/deploy/install-in-image.sh
# `utility` brings NVML, without which a throttled GPU would go unseen.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
# First, so that SageMaker's `train` is ours and not a toolkit's.
ENV PATH=/opt/trainbench/bin:${PATH}
