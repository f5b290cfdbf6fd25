name: tune
workdir: .
num_nodes: 2
resources:
  infra: gcp/us-central1/us-central1-a
  accelerators: A100:4
  cpus: 8+
  disk_size: 256
  disk_tier: best
  use_spot: true
  image_id: docker:lab/train:3
envs:
  BUCKET: my-lab
  PROMPT: costs ${5} or $HOME
  MODEL:
file_mounts:
  /data: gs://${BUCKET}/data
  /checkpoints: {name: my-checkpoints, mode: MOUNT}
setup: pip install -r requirements.txt
run: |
  head=$(echo "$SKYPILOT_NODE_IPS" | head -n1)
  torchrun --nproc_per_node $SKYPILOT_NUM_GPUS_PER_NODE --master_addr $head train.py $SKYPILOT_CLUSTER_INFO
