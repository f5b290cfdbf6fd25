# sortie run --on vertex
# sortie rerun --resume -- ./evaluate.py
name: windows
run: ./train.py
resources: {time: 10m}
