# `hidec serve` as a custom container of Inference Endpoints, or as a Docker Space. See docs/serving.md.
FROM python:3.11-slim

# Spaces run a container as user 1000.
RUN useradd --create-home --uid 1000 hidec
WORKDIR /source
COPY pyproject.toml setup.cfg constraints.txt README.md LICENSE ./
COPY constrained_generation constrained_generation
COPY hub_cards hub_cards
COPY modeling_hidec modeling_hidec
RUN pip install --no-cache-dir --constraint constraints.txt ".[serve,onnx,sentencepiece]"

USER hidec
WORKDIR /home/hidec
# Inference Endpoints mounts the model at /repository. Elsewhere, set MODEL to a Hub id or a mounted folder.
ENV MODEL=/repository PORT=7860
# It starts only with HIDEC_TOKEN set, or with SERVE_FLAGS=--allow-anyone where the platform checks tokens itself.
ENV SERVE_FLAGS=""
EXPOSE 7860
CMD ["sh", "-c", "exec hidec serve \"$MODEL\" --host 0.0.0.0 --port \"$PORT\" $SERVE_FLAGS"]
