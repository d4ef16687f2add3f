"""`speado train backbone`: the encoder under the adapters."""
