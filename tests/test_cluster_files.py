"""The files that describe a cluster, and its rehearsal."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from job_rig import read_rows

pytestmark = pytest.mark.slow
CHECKOUT = Path(__file__).parents[1]


def documents(name):
    import yaml

    return list(yaml.safe_load_all((CHECKOUT / name).read_text()))


def validate_for_ray(config):
    import jsonschema
    import ray.autoscaler

    jsonschema.validate(config, json.loads(Path(ray.autoscaler.__file__).with_name("ray-schema.json").read_text()))


def test_the_aws_cluster_fits_rays_schema_and_is_closed():
    (config,) = documents("ray_cluster.yaml")
    validate_for_ray(config)
    assert config["auth_mode"] == "token"
    assert config["provider"]["use_internal_ips"]
    # Without a group of its own, a node gets one from Ray that admits SSH from anywhere.
    assert all(node["node_config"]["SecurityGroupIds"] for node in config["available_node_types"].values())
    assert "0.0.0.0" not in json.dumps(config)


def test_the_kubernetes_files_fit_its_schemas_and_rays_autoscaler_reads_the_job():
    from kubernetes_validate import validate
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    (job,) = documents("cluster/rayjob.yaml")
    cluster = job["spec"]["rayClusterSpec"]
    groups = [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
    pods = [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ray"}} | group["template"] for group in groups]
    for resource in [*documents("cluster/redis.yaml"), *pods]:
        validate(resource, "1.35", strict=True)
    config = _derive_autoscaling_config_from_ray_cr({"metadata": job["metadata"], "spec": cluster})
    assert config["available_node_types"]["gpu"]["resources"]["GPU"] == 1
    assert cluster["authOptions"] == {"mode": "token"}


def test_the_rehearsal_indexes_trains_and_punctuates_through_ray_job_submit(tmp_path):
    command = [sys.executable, CHECKOUT / "cluster/rehearse.py", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=1500)
    assert done.returncode == 0, done.stdout + done.stderr
    rows = read_rows(tmp_path / "out", "text", "punctuated", "references")
    assert len(rows) == 4
    assert all(len(punctuated) > len(text) and references for text, punctuated, references in rows)
