FROM python:3.11.14-slim-bookworm AS base

FROM base AS build
# The CPU build of torch omits several gigabytes of CUDA libraries. docker-compose.gpu.yml overrides TORCH_BUILD.
ARG TORCH_BUILD=cpu
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PATH=/opt/venv/bin:$PATH
WORKDIR /source
COPY requirements.lock .
RUN python -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-deps -c requirements.lock --index-url https://download.pytorch.org/whl/$TORCH_BUILD torch
COPY . .
RUN pip install -c requirements.lock . \
    && rm -rf /opt/venv/lib/python*/site-packages/torch/include /opt/venv/lib/python*/site-packages/torch/test

FROM base
RUN useradd --uid 10001 --create-home rotorwatch
COPY --from=build /opt/venv /opt/venv
# numba compiles kernels for the host CPU, so each container builds its own cache at run time.
ENV PATH=/opt/venv/bin:$PATH NUMBA_CACHE_DIR=/home/rotorwatch/.cache/numba PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/rotorwatch
EXPOSE 8000
ENTRYPOINT ["rotorwatch"]
CMD ["serve", "--host", "0.0.0.0"]
