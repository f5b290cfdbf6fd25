name: camera
image: {dockerfile: Dockerfile} # or the name of an image that you already have
display: virtual
run: python3 simulate.py --steps 50
resources: {cpus: 2, memory: 2GB, time: 10m}
