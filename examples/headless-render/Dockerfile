FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends python3-pyglet xvfb libgl1-mesa-dri libglx-mesa0 \
 && rm -rf /var/lib/apt/lists/*
