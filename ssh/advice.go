package ssh

// Advice holds the remedies for a failed login. They depend on where the user can make a change.
type Advice struct {
	refused, noKey, encryptedKey, unknownHost string
}

// The advice for each way of naming the nodes.
var (
	// AdviceForClusterFile names the keys of muster's own cluster file.
	AdviceForClusterFile = Advice{
		refused:      "check ssh.user and ssh.key_file",
		noKey:        "set ssh.key_file, or add a key to ssh-agent",
		encryptedKey: "add it to ssh-agent, or name it in ssh.key_file and run muster on a terminal",
		unknownHost:  "add it, or set ssh.host_key_policy to accept-new",
	}
	// AdviceForCVSFile names the keys of CVS's cluster.json, which has none for host keys.
	AdviceForCVSFile = Advice{
		refused:      "check username and priv_key_file in the cluster file",
		noKey:        "set priv_key_file in the cluster file, or add a key to ssh-agent",
		encryptedKey: "add it to ssh-agent, or name it in priv_key_file and run muster on a terminal",
		unknownHost:  AdviceForHostList.unknownHost,
	}
	// AdviceForHostList serves --hosts and host files, which leave the login to the client config.
	AdviceForHostList = Advice{
		refused:      "check User and IdentityFile in ~/.ssh/config",
		noKey:        "set IdentityFile in ~/.ssh/config, or add a key to ssh-agent",
		encryptedKey: "add it to ssh-agent, or run muster on a terminal",
		unknownHost:  "add it, or set `StrictHostKeyChecking accept-new` for the nodes in ~/.ssh/config",
	}
)

// withoutClientConfig takes out the remedies that need an ssh program.
func (a Advice) withoutClientConfig() Advice {
	const inClusterFile = " in a YAML cluster file"
	if a == AdviceForHostList {
		a.refused = "set ssh.user and ssh.key_file" + inClusterFile
		a.noKey = "add a key to ssh-agent, or set ssh.key_file" + inClusterFile
	}
	if a.unknownHost == AdviceForHostList.unknownHost {
		a.unknownHost = AdviceForClusterFile.unknownHost + inClusterFile
	}
	return a
}
