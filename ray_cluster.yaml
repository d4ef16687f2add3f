# Speado on AWS: a CPU head with Redis, and GPU workers that start when a job asks for them.
# Fill in each CHANGE-ME and run `ray up ray_cluster.yaml`. docs/cluster.md has the steps.
cluster_name: speado
auth_mode: token
max_workers: 64
upscaling_speed: 64
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  use_internal_ips: true # run `ray up` from inside the VPC, or over a VPN
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: CHANGE-ME/speado:0.1.0 # built from cluster/Dockerfile
  container_name: speado
  run_options: [--ulimit nofile=65536:65536]
  head_run_options: [--volume /home/ubuntu/redis:/data]

initialization_commands:
  - mkdir -p /home/ubuntu/redis

head_node_type: head
available_node_types:
  head:
    resources: { CPU: 0 } # it runs the driver and Redis, and no expert
    node_config:
      InstanceType: r6i.2xlarge
      ImageId: &machine_image ami-CHANGE-ME # Ubuntu with Docker and NVIDIA's driver, such as the Deep Learning Base AMI
      # A private subnet, and a group that admits its own members and your SSH. Ray's default opens SSH to the world.
      SubnetIds: &subnets [subnet-CHANGE-ME]
      SecurityGroupIds: &security_groups [sg-CHANGE-ME]
      IamInstanceProfile: { Name: CHANGE-ME-head } # may use your bucket, start instances, and pass on the workers' role
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: { VolumeSize: 200, VolumeType: gp3, Encrypted: true }
  gpu:
    min_workers: 0
    max_workers: 64
    resources: { CPU: 16, GPU: 1 }
    node_config:
      InstanceType: g6e.4xlarge
      ImageId: *machine_image
      SubnetIds: *subnets
      SecurityGroupIds: *security_groups
      IamInstanceProfile: { Name: CHANGE-ME-worker } # may use your bucket
      BlockDeviceMappings: *disk

# The image has everything.
setup_commands: []
head_setup_commands:
  - test -s /data/password || (umask 077 && python -c "import secrets; print(secrets.token_hex(32))" > /data/password)

# A job's driver inherits Redis's password from the head's Ray, and hands it to its workers.
head_start_ray_commands:
  - SPEADO_REDIS_PASSWORD=$(cat /data/password) start-redis /data "$(hostname -I | cut -d' ' -f1)" --port 6380 --daemonize yes
  - ray stop
  - >-
    SPEADO_REDIS_PASSWORD=$(cat /data/password)
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
