"""Punctuates a corpus on a cluster. The arguments are those of `speado punctuate`.

ray job submit --runtime-env jobs/runtime_env.yaml -- python punctuate.py INPUT... -o DIR
"""

import sys

from speado.cli.app import main

sys.argv.insert(1, "punctuate")
main()
