# docker build -f deploy/Dockerfile --target cpu -t offhook:cpu .
# docker build -f deploy/Dockerfile --target gpu -t offhook:gpu .

# The version in .python-version.
FROM python:3.14-slim-trixie AS interpreter

# Constraints, unlike the lock file, let the cpu target take the locked torch from PyTorch's CPU index.
FROM interpreter AS lock
RUN pip install --no-cache-dir "uv>=0.14"
RUN --mount=target=/src \
    uv export --project /src --frozen --all-extras --no-dev --no-emit-project --no-hashes -o /constraints.txt

FROM interpreter AS base
RUN apt-get update \
    && apt-get install -y --no-install-recommends redis-server tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /cache offhook \
    && install -d -o offhook -g offhook /cache /data
# Models and compiled kernels go under HOME.
ENV HOME=/cache \
    OFFHOOK_DATA_DIR=/data \
    OFFHOOK_HOST=0.0.0.0 \
    PIP_DISABLE_PIP_VERSION_CHECK=1 \
    PIP_NO_CACHE_DIR=1 \
    PIP_ROOT_USER_ACTION=ignore
# Mount offhook.toml here, with the files that it names.
WORKDIR /etc/offhook
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:8080/health')"]
ENTRYPOINT ["tini", "--", "offhook"]
CMD ["serve"]

FROM base AS cpu
# torch has a layer of its own, so that a change to Offhook does not fetch it again.
RUN --mount=from=lock,target=/lock \
    pip install --no-deps -c /lock/constraints.txt --index-url https://download.pytorch.org/whl/cpu torch
ARG EXTRAS=cpu
RUN --mount=from=lock,target=/lock --mount=target=/src \
    pip install -c /lock/constraints.txt "/src[${EXTRAS}]"
USER 10001:10001

FROM base AS gpu
# Triton compiles its launchers at run time. torch's wheels bring CUDA's libraries, and the host brings the driver.
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
RUN --mount=from=lock,target=/lock \
    pip install -c /lock/constraints.txt torch
ARG EXTRAS=
RUN --mount=from=lock,target=/lock --mount=target=/src \
    pip install -c /lock/constraints.txt "/src[${EXTRAS}]"
# Some Kubernetes hosts mount the driver in /usr/local/nvidia, and leave it to the image to look there.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
