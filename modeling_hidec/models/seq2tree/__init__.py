"""Seq2Tree: constrained sequence-to-tree generation (Yu et al., SIGIR 2022)."""
