"""`speado train experts`: the adapters of both families."""
