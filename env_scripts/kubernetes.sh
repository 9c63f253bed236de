# shellcheck shell=bash
# muster sources this with bash inside each pod before it starts the ranks. The image's own
# variables are already set, so most images find their libraries without help.
#
# Lines marked SITE depend on your fabric: confirm each of them. For the tuning of a
# particular NIC, copy the lines of the script that `muster init cx7`, `thor2` or `ainic` writes.

export NCCL_SOCKET_IFNAME=eth0 # SITE: the pod's interface; with hostNetwork, the node's
# export NCCL_IB_HCA="=mlx5_0,mlx5_1" # SITE: the back-end devices, if a pod gets others too
# export NCCL_IB_TC=0                 # SITE: the traffic class that the switches keep lossless
