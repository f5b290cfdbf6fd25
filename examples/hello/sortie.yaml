name: hello
run: python3 train.py --epochs 200
resources: {time: 10m}
