# There is nothing to apply: the evidence implicates no workload that a patch can safely mend.
