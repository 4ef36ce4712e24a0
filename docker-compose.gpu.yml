# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
# A separate file, because a GPU reservation fails on a host without a GPU.
services:
  rotorwatch:
    # A separate image name, so that an existing CPU image is not reused.
    image: localhost/rotorwatch-gpu
    pull_policy: build
    build:
      args:
        TORCH_BUILD: ${TORCH_BUILD:-cu130}
    environment:
      ROTORWATCH_DEVICE: cuda  # auto would silently fall back to the CPU
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
