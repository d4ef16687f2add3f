"""Adds punctuated text to the reference index on a cluster. The arguments are those of `speado index`.

ray job submit --runtime-env jobs/runtime_env.yaml -- python index.py INPUT... --redis URL
"""

import sys

from speado.cli.app import main

sys.argv.insert(1, "index")
main()
