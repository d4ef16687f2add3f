# One image for the head and the workers. From the root of a checkout:
#   docker build -f cluster/Dockerfile -t REGISTRY/speado:0.1.0 .
# Add --build-arg EXTRAS='[vllm]' for generative experts on vLLM.
FROM python:3.12-slim-bookworm
ARG EXTRAS=""

# torch.compile needs a C compiler, `ray up` needs rsync and ssh, and KubeRay's probes need wget.
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ openssh-client procps redis-server rsync wget \
    && rm -rf /var/lib/apt/lists/*

# PyTorch's wheels bring their own CUDA libraries. Ray's launcher needs boto3.
COPY pyproject.toml README.md LICENSE /opt/speado/
COPY speado /opt/speado/speado
RUN pip install --no-cache-dir "/opt/speado${EXTRAS}" "ray==2.61.0" boto3
COPY jobs /opt/speado/jobs
COPY cluster/start-redis.sh /usr/local/bin/start-redis

RUN useradd --create-home --uid 1000 ray
USER 1000
WORKDIR /home/ray
ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled: VLLM_NO_USAGE_STATS=1 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
