"""The paper's experts: a causal language model that may only copy the text and add marks."""
