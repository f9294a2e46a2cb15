# Build it from the repository's root: docker build -f deploy/Dockerfile .
FROM python:3.12.11-slim-bookworm

# Add others with --build-arg, such as EXTRAS=fast,aws,text.
ARG EXTRAS=fast
RUN --mount=type=bind,target=/source pip install --no-cache-dir "/source[${EXTRAS}]"

RUN useradd --create-home --uid 10001 idestream && install -d -o idestream /home/idestream/.cache
USER 10001
WORKDIR /home/idestream

# Compile the kernels now, so that no container does. On another kind of CPU they are compiled again.
ENV NUMBA_CACHE_DIR=/home/idestream/kernels
RUN --mount=type=bind,source=deploy/compile_kernels.py,target=/tmp/compile_kernels.py python /tmp/compile_kernels.py

ENTRYPOINT ["idestream"]
CMD ["--help"]
