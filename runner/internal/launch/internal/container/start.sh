# shellcheck shell=bash disable=SC2154
# Runs on a node, outside the container: fetches the image if it is missing, runs the container, and removes it.
# The runner sets runtime, command, image, archive, name, mounts, flags, limits, cache, entry and terminated first.
# Lines starting with "muster:" are for it. Input is left unread, since it belongs to the container.

say() { printf '\nmuster:%s\n' "$*"; }

# The runner may be gone when this script has something to say, and the container must be removed all the same.
trap : PIPE

# fetch runs a command that may take very long. The runner sends nothing meanwhile, so input means that it has given up.
fetch() {
  say fetching
  "$@" </dev/null >&2 &
  while [[ -e /proc/$! ]]; do
    read -r -t 0.2 _
    (($? > 128)) || {
      kill $!
      exit 1
    }
  done
  wait $! || exit
}

# given reports whether the user's flags have one that matches a pattern. It then takes the place of muster's own.
given() {
  local flag
  for flag in "${flags[@]}"; do [[ $flag =~ ^($1)(=|$) ]] && return; done
  return 1
}

add_mounts() {
  local mount
  for mount in "${mounts[@]//\{home\}/"$HOME"}"; do
    # Docker would make a missing source, as a directory of root's.
    [[ -e ${mount%%:*} ]] || {
      say unmountable "${mount%%:*}"
      exit 1
    }
    options+=("$1" "$mount")
  done
}

add_engine_devices() {
  local device devices=(/dev/infiniband/* /dev/gdrdrv /dev/nvidia-caps-imex-channels/*)
  [[ -c /dev/kfd ]] && devices+=(/dev/kfd /dev/dri/*)
  for device in "${devices[@]}"; do
    [[ -c $device ]] || continue
    options+=(--device "$device")
    # An image may run as another user than root, who needs the device's group.
    [[ $runtime == docker || $UID == 0 ]] && options+=(--group-add "$(stat -c %g "$device")")
  done
  [[ -c /dev/kmsg ]] && options+=(--device /dev/kmsg:/dev/kmsg:r --cap-add SYSLOG)

  [[ -c /dev/nvidiactl ]] && ! given '--gpus|--runtime|(--device=)?nvidia\.com/gpu' || return
  case $runtime in
  docker) options+=(--gpus all) ;;
  podman) options+=(--device nvidia.com/gpu=all) ;;
  esac
}

engine_image_id() { "${command[@]}" image inspect --format '{{.Id}}' "$image" </dev/null; }

prepare_engine() {
  local id
  options=(run --interactive --rm --name "$name" --log-driver none --no-healthcheck --entrypoint bash --cap-add IPC_LOCK --cap-add SYS_NICE)
  given '--net|--network' || options+=(--network host)
  given '--ipc|--shm-size' || options+=(--ipc host)
  given '--uts|--hostname|-h' || options+=(--uts host)
  # Podman would look for its escape keys in binary data, keep the user's groups out, and let SELinux deny the devices.
  [[ $runtime == podman ]] && options+=(--detach-keys '' --annotation run.oci.keep_original_groups=1 --security-opt label=disable)
  [[ $cache ]] && options+=(--volume "muster-cache:$cache")
  add_engine_devices
  add_mounts --volume

  id=$(engine_image_id 2>/dev/null) || {
    # A runtime that cannot be used at all says why here.
    "${command[@]}" version </dev/null >/dev/null || exit
    if [[ $archive ]]; then
      fetch "${command[@]}" load --input "${archive//\{home\}/"$HOME"}"
    else
      fetch "${command[@]}" pull "$image"
    fi
    id=$(engine_image_id) || exit
  }
  # The container is started by this id, so a name that is moved to another image meanwhile changes nothing.
  image=sha256:${id#sha256:}
  say digest "$image"
  options+=("${limits[@]}" "${flags[@]}" "$image")
}

prepare_apptainer() {
  local key value
  # Apptainer shows the node's devices, network and shared memory by itself. With --pid, all processes end with the first.
  options=(exec --pid --cleanenv)
  [[ -c /dev/nvidiactl ]] && ! given '--nv|--nvccli' && options+=(--nv)
  add_mounts --bind
  image=${image//\{home\}/"$HOME"}
  options+=("${flags[@]}" "$image" bash)

  "${command[@]}" --version </dev/null >/dev/null || exit
  if [[ -f $image ]]; then
    # A SIF file gets a random id when it is built, unless the build is to be reproducible.
    while read -r key value; do
      [[ $key == ID: && $value == *[1-9a-f]* ]] && say digest "sif:$value"
    done < <("${command[@]}" sif header "$image" </dev/null 2>/dev/null)
  elif [[ ! -d $image ]]; then
    # This leaves a registry's image in Apptainer's cache.
    fetch "${command[@]}" "${options[@]}" -c :
  fi
}

say checking
case $runtime in
apptainer) prepare_apptainer ;;
*) prepare_engine ;;
esac

# These are all that the container takes from the node's environment: the address of the login, and a scheduler's choice of GPUs.
settings=()
for variable in SSH_CONNECTION {CUDA,HIP,ROCR}_VISIBLE_DEVICES; do
  [[ ${!variable+set} ]] && settings+=("$variable=${!variable}")
done

# A scheduler that ends the job signals this script, perhaps alone, and kills it soon after.
trap 'echo "$terminated" >&2' TERM INT
say starting
"${command[@]}" "${options[@]}" -c "$entry" muster "MUSTER_CONTAINER=$name" "${settings[@]}" <&0 &
wait $!
status=$?
# The runtime removes a container that has ended, unless its client was killed first.
remove >/dev/null 2>&1
wait
exit $status
