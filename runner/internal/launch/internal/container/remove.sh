# shellcheck shell=bash disable=SC2154
# Runs on a node, outside the container. The runner sets runtime, command and name first.

# remove ends a container, and succeeds if none of that name is left.
remove() {
  local left
  case $runtime in
  docker | podman)
    # Podman would first give the container 10 s to stop.
    "${command[@]}" kill "$name" </dev/null >/dev/null 2>&1
    "${command[@]}" rm --force "$name" </dev/null >/dev/null 2>&1
    left=$("${command[@]}" ps --all --quiet --filter "name=$name" </dev/null) && [[ ! $left ]]
    ;;
  *) kill_marked ;;
  esac
}

# kill_marked serves the runtimes that know no container by name. The first process in the container has the
# mark among its arguments, and all others have it in their environment.
kill_marked() {
  local file files
  # As an argument, the mark would make grep find itself.
  files=$(grep -lsxzFf <(echo "MUSTER_CONTAINER=$name") /proc/[0-9]*/{cmdline,environ})
  for file in $files; do kill -KILL "${file//[!0-9]/}" 2>/dev/null; done
  [[ ! $files ]]
}

# none_exiting fails while a process of muster has begun to end and is not done, as when it is stuck in
# the GPU's driver. Such a process shows no environment, so kill_marked does not find it.
none_exiting() {
  local file state flags threads exiting=4
  while read -r file; do
    # One in a PID namespace of its own keeps its container from ending, which shows whose it is.
    grep -qsE '^NSpid:\s+[0-9]+\s+[0-9]' "${file%stat}status" && continue
    read -r _ _ state _ _ _ _ _ flags _ _ _ _ _ _ _ _ _ _ threads _ 2>/dev/null <"$file" || continue
    ((flags & exiting)) && [[ $state != Z || $threads -gt 1 ]] && return 1
  done < <(grep -ls '^[0-9]* (muster) ' /proc/[0-9]*/stat)
  return 0
}

# is_gone confirms that all is over, once remove has succeeded.
is_gone() {
  case $runtime in
  # The script that has started the container has the name as an argument, and ends once Apptainer has cleaned up.
  apptainer) ! grep -qsxzFf <(echo "$name") /proc/[0-9]*/cmdline && none_exiting ;;
  pyxis) none_exiting ;;
  esac
}
