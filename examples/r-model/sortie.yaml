name: stopping-distance
environment: {r: DESCRIPTION}
inputs: {data: ./data} # sent once, and also there as data/
run: Rscript train.R
resources: {memory: 2GB, time: 10m}
