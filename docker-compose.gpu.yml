# Overrides for docker-compose.yml, to train on NVIDIA GPUs.
x-gpu: &gpu
  build:
    args: {DEVICE: cuda}
  gpus: all

services:
  server: *gpu
  target: *gpu
  sibling: *gpu
  cousin: *gpu
  unrelated: *gpu
  misaligned: *gpu
