cluster_name: swarm
max_workers: 7
provider: {type: gcp, region: us-central1, availability_zone: us-central1-f, project_id: null}
auth: {ssh_user: ubuntu}
head_node_type: ray.head
available_node_types:
  tpu:
    min_workers: 7
    resources: {TPU: 1}
    node_config:
      acceleratorType: v2-8
      runtimeVersion: v2-alpha
      schedulingConfig: {preemptible: true}
  ray.head:
    resources: {CPU: 2}
    node_config:
      machineType: n2-standard-2
      labels: {team: rl}
      disks:
        - boot: true
          initializeParams: {diskSizeGb: 50}
file_mounts: {/data/corpus: ./corpus}
setup_commands: ['pip install "ray[default]"']
worker_setup_commands: [cd lib && pip install .]
head_start_ray_commands: [ray stop, ray start --head]
