# What `ray job submit`, run in the root of a checkout, sends to every node. The nodes need only the dependencies.
working_dir: jobs
py_modules: [speado] # the package, with its weights
excludes: [__pycache__]
