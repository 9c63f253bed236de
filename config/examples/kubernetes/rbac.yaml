# The least that muster needs. A cluster's administrator applies it once:
#
#   kubectl apply -f rbac.yaml
#
# It grants the permissions to a service account. To use your own login instead,
# put it under `subjects` in both bindings, as {kind: User, name: ...}.
apiVersion: v1
kind: Namespace
metadata:
  name: muster
  labels:
    # The level baseline refuses IPC_LOCK and hostNetwork, which RDMA needs.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: muster, namespace: muster}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: muster, namespace: muster}
rules:
  # muster runs one Job on each node. With get and patch, it extends a Job's deadline while the pod starts.
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, patch, delete]}
  # muster creates a pod only as a dry run, to find out whether the cluster would accept it.
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [create, get]}
  # Optional: events explain why a pod does not start.
  - {apiGroups: [""], resources: [events], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: muster, namespace: muster}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster}
subjects: [{kind: ServiceAccount, name: muster, namespace: muster}]
---
# Optional: the list of nodes lets muster choose them by label, and read their racks and number of GPUs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-list-nodes}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: muster-list-nodes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-list-nodes}
subjects: [{kind: ServiceAccount, name: muster, namespace: muster}]
