# From the project's root: docker build -f k8s/Dockerfile -t selfplay:0.1.0 .
# For pods without a GPU, add -t selfplay-cpu:0.1.0 --build-arg PIP_EXTRA_INDEX_URL=<PyTorch's index of CPU builds>.
# The patch version is fixed, because Ray refuses a node or a driver that has another one.
FROM python:3.11.7-slim
ARG PIP_EXTRA_INDEX_URL

# KubeRay's health probes call wget.
RUN apt-get update \
    && apt-get install -y --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home selfplay

# By name, because only BuildKit reads Dockerfile.dockerignore, and k8s/ holds your tokens and keys.
COPY README.md constraints.txt pyproject.toml /src/
COPY cluster /src/cluster
COPY evaluation /src/evaluation
COPY learner /src/learner
COPY selfplay /src/selfplay
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src && rm -rf /src

USER 1000:1000
WORKDIR /home/selfplay
ENV RAY_USAGE_STATS_ENABLED=0
# Where GKE mounts the GPU driver.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/local/nvidia/lib
CMD ["selfplay", "--help"]
