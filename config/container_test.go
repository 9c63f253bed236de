package config

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"muster/schemas"
)

func withContainer(keys string) string {
	return "cluster:\n  nodes: [a, b]\n  container: {" + keys + "}\n"
}

func TestAContainerGetsItsDefaults(t *testing.T) {
	setup := mustLoad(t, "config.yaml", clean, "cluster.yaml",
		withContainer(`runtime: Podman, image: "registry.example:5000/a/b@sha256:00ff", mounts: [~/data, "/a:/b:ro"], flags: [--device, /dev/x, "--env=A=b c"]`))
	same(t, "the container", *setup.Container, schemas.Container{
		Runtime: schemas.Podman, Image: "registry.example:5000/a/b@sha256:00ff", Command: []string{"podman"}, Name: "muster",
		Mounts: []schemas.Path{"{home}/data:{home}/data", "/a:/b:ro"}, Flags: []string{"--device", "/dev/x", "--env=A=b c"},
		PullTimeout: schemas.Duration(30 * time.Minute),
	})
}

func TestMistakesInAContainer(t *testing.T) {
	const docker = "runtime: docker, image: a, "
	for keys, want := range map[string]string{
		`image: a`:                                 "container.runtime: is required",
		`runtime: docker`:                          "container.image: is required",
		`runtime: dokcer, image: a`:                "did you mean `docker`?",
		`runtime: docker, image: /images/a.tar`:    "give a file as `archive`",
		`runtime: apptainer, image: --nv`:          "flags belong under `flags`",
		`runtime: apptainer, image: a, archive: b`: "container.archive: is only for docker and podman",
		`runtime: pyxis, image: a`:                 "pyxis works only through srun, but the launcher is ssh",
		docker + `command: []`:                     "has 0 entries",
		docker + `command: [sudo docker]`:          "command[0]: \"sudo docker\" is several words",
		docker + `name: a b`:                       "cannot begin the name",
		docker + `flags: [--device /dev/x]`:        "flags[0]: \"--device /dev/x\" is several words",
		docker + `flags: [privileged]`:             "neither a flag nor a flag's value",
		docker + `flags: [--gpus=0,1]`:             "flags[1]: \"1\" is neither a flag nor a flag's value; quote an entry that has a comma",
		docker + `flags: [-it]`:                    "-it cannot be given",
		docker + `flags: [--name, mine]`:           "--name cannot be given",
		docker + `flags: [--rm=false]`:             "--rm cannot be given",
		docker + `mounts: [data]`:                  "is not a mount",
		docker + `mounts: ["/a:ro"]`:               "is not a mount",
		docker + `mounts: ["/a,/b"]`:               "has a comma",
		docker + `mounts: ["/a:/b:z"]`:             "use ro or rw",
	} {
		t.Run(keys, func(t *testing.T) {
			_, err := load(t, "config.yaml", clean, "cluster.yaml", withContainer(keys))
			wantErrors(t, err, want)
			wantErrors(t, err, "cluster.yaml:3: ")
		})
	}
}

func TestAFileWithOnlyAContainerLeavesTheNodesOpen(t *testing.T) {
	const file = "cluster: {env: {A: b}, container: {runtime: docker, image: a}}"
	nodesOf := func(file string, sources Sources) string {
		sources.ConfigFile, sources.ConfigText = "c.yaml", edited("num_ranks: 16", "num_ranks: all")
		sources.ClusterFile = inMemory(t, file)
		setup, err := Load(sources)
		switch {
		case err != nil:
			return err.Error()
		case setup.Container == nil:
			return "no container"
		case setup.Cluster == nil:
			return "open"
		}
		found := []string{fmt.Sprint(setup.Launch.Launcher, " ", setup.Cluster.Env)}
		for _, node := range setup.Cluster.Nodes {
			found = append(found, node.Name)
		}
		return strings.Join(found, " ")
	}
	same(t, "a preview", nodesOf(file, Sources{}), "open")
	same(t, "a run", nodesOf(file, Sources{Local: true}), "local A=b localhost")
	same(t, "--hosts", nodesOf(file, Sources{Local: true, Hosts: "n[1-2]"}), "ssh A=b n1 n2")
	if got := nodesOf(strings.Replace(file, "env: {A: b}", "ssh: {user: u}", 1), Sources{Local: true}); !strings.Contains(got, "cluster.nodes: is missing") {
		t.Errorf("a file for SSH without nodes gives: %s", got)
	}
	t.Setenv("SLURM_JOB_ID", "7")
	t.Setenv("SLURM_JOB_NODELIST", "s[1-3]")
	same(t, "a job", nodesOf(file, Sources{Local: true}), "slurm A=b s1 s2 s3")
	same(t, "--hosts in a job", nodesOf(file, Sources{Local: true, Hosts: "s2", Launch: &Launch{Launcher: LauncherSlurm}}), "slurm A=b s2")
}

const cvsContainerFile = `{"orchestrator": "container", "username": "tester", "env_vars": {"A": "host", "B": "host"},
	"node_dict": {"n1": {}, "n2": {}},
	"container": {"_comment": "", "lifetime": "per_run", "image": "site/rocm:7", "image_tar": "/images/{user-id}.tar", "name": "cvs_container",
		"env": {"B": 2},
		"runtime": {"name": "docker", "args": {"network": "host", "ipc": "host", "volumes": ["/a:/b:ro"], "devices": ["/dev/x"],
			"cap_add": ["NET_ADMIN"], "security_opt": ["label=disable"], "group_add": ["render"], "ulimit": ["memlock=-1", "nofile=4096"]}}}}`

func TestACVSContainerIsHonoured(t *testing.T) {
	setup := mustLoad(t, "config.yaml", clean, "cluster.yaml", cvsContainerFile)
	want := &schemas.Container{
		Runtime: schemas.Docker, Command: cvsDocker, Image: "site/rocm:7", Archive: "/images/tester.tar", Name: "cvs_container", PullTimeout: defaultPullTimeout,
		Flags: strings.Fields(`--volume=/a:/b:ro --device=/dev/x --cap-add=NET_ADMIN --security-opt=label=disable --group-add=render
			--ulimit=nofile=4096 --network=host --ipc=host --privileged`),
	}
	if !reflect.DeepEqual(setup.Container, want) || setup.Cluster.Env.String() != "A=host, B=2" {
		t.Errorf("got %+v and %v", setup.Container, setup.Cluster.Env)
	}
	unprivileged := mustLoad(t, "config.yaml", clean, "cluster.yaml", strings.Replace(cvsContainerFile, `"ipc"`, `"privileged": false, "ipc"`, 1))
	same(t, "the flags", unprivileged.Container.Flags, want.Flags[:len(want.Flags)-1])

	bare := mustLoad(t, "config.yaml", clean, "cluster.yaml", strings.Replace(cvsContainerFile, `: "container"`, `: "baremetal"`, 1))
	same(t, "the container under baremetal", bare.Container, nil)
}

func TestACVSContainerSettingIsRefusedByName(t *testing.T) {
	for _, edit := range []struct{ old, new, want string }{
		{`per_run`, `persistent`, `cluster.yaml:3: container.lifetime: muster cannot honour "persistent"`},
		{`per_run`, `no_launch`, `container.lifetime: muster cannot honour "no_launch"`},
		{`"docker"`, `"enroot"`, `cluster.yaml:5: container.runtime.name: muster cannot honour "enroot"`},
		{`"ipc"`, `"registry": {"username": "u"}, "ipc"`, `container.runtime.args.registry: muster cannot honour this`},
		{`"ipc"`, `"shm": 1, "ipc"`, `container.runtime.args.shm: unknown key`},
		{`"lifetime"`, `"launch": false, "lifetime"`, `container.launch: unknown key`},
		{`"image": "site/rocm:7",`, ``, `container.image: is required`},
		{`"container": {`, `"_container": {`, "cluster.yaml:1: orchestrator: is container, but the file has no `container`"},
	} {
		t.Run(edit.want, func(t *testing.T) {
			_, err := load(t, "config.yaml", clean, "cluster.yaml", strings.Replace(cvsContainerFile, edit.old, edit.new, 1))
			wantErrors(t, err, edit.want)
		})
	}
}
