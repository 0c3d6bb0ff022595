# There is nothing to apply: the evidence implicates no workload that a patch can safely mend.
#
# Deployment default/checkout: It made requests to checkout fail.
# Kubernetes sends requests to a dead node's pods until it misses the node, whatever the workload sets.
# Give its clients a short timeout and a retry, or put a proxy with its own health checks in front.
