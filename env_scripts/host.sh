# shellcheck shell=bash
# muster sources this with bash on each node before it starts the ranks. They
# get the variables that it exports and the limits that it sets.
#
# The host backend needs neither. To choose the network that it uses, give each
# node a data_ip in the cluster file.
