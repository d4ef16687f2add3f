"""Trains a model on a cluster. The arguments are those of `speado train`.

ray job submit --runtime-env jobs/runtime_env.yaml -- python train.py experts --data INPUT... -o MODEL
"""

import sys

from speado.cli.app import main

sys.argv.insert(1, "train")
main()
