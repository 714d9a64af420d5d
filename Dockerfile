# Any Debian or Ubuntu image with Python 3.14 as python3.
ARG BASE=python:3.14-slim-trixie
FROM ${BASE}

# cpu, or cuda for PyTorch's build with NVIDIA's libraries, which is several GB larger.
ARG DEVICE=cpu
ARG CPU_WHEELS=https://download.pytorch.org/whl/cpu

# On a GPU, PyTorch compiles its Triton kernels' launchers at run time, which needs a C compiler and Python.h.
RUN apt-get update -qq \
    && apt-get install -y -qq --no-install-recommends caddy \
    && if [ "$DEVICE" = cuda ]; then \
         apt-get install -y -qq --no-install-recommends gcc libc6-dev \
           $(test -e /usr/local/include/python3.14/Python.h || echo python3-dev); \
       fi \
    && rm -rf /var/lib/apt/lists/*

COPY . /opt/fedmt
RUN python3 -m venv /opt/venv \
    && if [ "$DEVICE" = cpu ]; then \
         /opt/venv/bin/pip install --no-cache-dir --no-deps --constraint /opt/fedmt/constraints.txt --index-url "$CPU_WHEELS" torch; \
       fi \
    && /opt/venv/bin/pip install --no-cache-dir --constraint /opt/fedmt/constraints.txt /opt/fedmt

# A new volume inherits the owner of its mount point. The site names are those of the demo.
RUN useradd --non-unique --uid 1000 --create-home fedmt \
    && install --directory --mode 1777 /state \
    && install --directory --owner fedmt /server /site /federation/server /federation/sites \
    && cd /federation/sites \
    && install --directory --owner fedmt target sibling cousin unrelated misaligned

ENV PATH=/opt/venv/bin:$PATH HOME=/state
USER fedmt
WORKDIR /state
ENTRYPOINT ["fedmt"]
