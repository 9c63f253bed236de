# shellcheck shell=bash disable=SC2154
# Runs on a node: puts muster's binary in place and execs it. The runner sets
# dir, binaries, address, chunk, timeout, run, marker and heartbeat first.
# Lines starting with "muster:" are for it, and it answers on stdin.

say() { printf '\nmuster:%s\n' "$*"; }
fail() {
  say error "$*"
  exit 1
}

# Nobody else may have been able to write what is executed.
private() {
  local path
  for path; do [[ -O $path && ! -L $path ]] || return; done
  [[ -z $(find "$@" -maxdepth 0 -perm /022) ]]
}
# So only damage is left to find, and a CRC does that in a tenth of the time of a hash.
# Further arguments are directories that must be private too.
intact() { [[ -f $1 && -x $1 ]] && private "${@:2}" "$1" && [[ $(cksum <"$1") == "$crc $size" ]]; }

# The directory is entered before it is judged, so it cannot be swapped afterwards.
enter() {
  [[ -d $1 ]] || mkdir -m 700 -- "$1" 2>/dev/null
  cd -- "$1" 2>/dev/null && private . || return
  [[ -x ./$name ]] && return
  error=$( (umask 077 && : >"$partial" && chmod 700 "$partial") 2>&1) || fail "cannot write to $1 (${error##*: }); set artifacts.remote_work_dir to a directory that can be written"
  [[ -x $partial ]] && return # false on a file system mounted noexec
  rm -f "$partial"
  return 1
}

cached() { intact "./$name"; }
cannot_write() { fail "cannot write muster's binary to $PWD (${error##*: }); free some space, or set artifacts.remote_work_dir"; }

# The runner says "wait" for as long as it has nothing else to say.
hear() {
  while read -r -t "$timeout" answer; do
    [[ $answer == wait ]] || return 0
  done
  exit 1
}

# read_bytes confirms each chunk on descriptor 3, since its own output is the data.
read_bytes() {
  for ((left = $1; left > 0; left -= chunk)); do
    timeout "$timeout" dd bs=64K count="$((left < chunk ? left : chunk))" iflag=count_bytes,fullblock status=none || return
    say received >&3
  done
}

receive() {
  local format=plain decode=(cat)
  type -P gzip >/dev/null && format=gzip decode=(gzip -d)
  # zstd decodes several times faster.
  type -P zstd >/dev/null && format=zstd decode=(zstd -dq)
  say send "$format" "$machine"
  hear
  { error=$({ read_bytes "$answer" | "${decode[@]}" >>"$partial"; } 2>&1) || cannot_write; } 3>&1
  put_in_place
}

# A node or an image may have this very build installed. It is copied, so that an upgrade cannot disturb a long run.
copy_installed() {
  installed=$(type -P muster) && [[ $(cksum <"$installed") == "$2 $3" ]] || return
  name=$1 crc=$2 size=$3
  cached && return
  error=$(cat -- "$installed" 2>&1 >>"$partial") || cannot_write
  put_in_place
}

# Of the nodes that share this directory, the first to make the link receives the binary, and the others wait for it.
await_or_receive() {
  if ln -sT "$marker" "./.$run-$name" 2>/dev/null; then
    claim=./.$run-$name
  elif first=$(readlink "./.$run-$name"); then
    say claimed "$first"
    hear
    # A change to the directory makes an NFS client forget that it did not find the file.
    rm -f "$partial"
    (umask 077 && : >"$partial")
  fi
  cached || receive
}

put_in_place() {
  [[ -x $partial ]] || chmod 700 "$partial"
  intact "$partial" || fail "muster's binary arrived damaged in $PWD"
  # On a shared home another node may be running its copy: never replace a good one.
  ln -T "$partial" "./$name" 2>/dev/null || cached || mv -fT "$partial" "./$name" ||
    fail "cannot put muster's binary in place in $PWD"
  # Builds that have not been started for longer than any run may last.
  find . -maxdepth 1 -type f -user "$UID" -regextype posix-extended -regex '\./muster-[0-9a-f]{16}' -atime +60 -delete 2>/dev/null
}

machine=$(uname -sm)
[[ $machine && ${binaries[$machine]} ]] || {
  say architecture "$machine"
  exit 1
}
# shellcheck disable=SC2086 # six plain words; a here-string would need a temporary file
set -- ${binaries[$machine]}
name=$1 crc=$2 size=$3

start=$PWD partial=./.$marker claim=
# Compute nodes often have no home directories.
[[ $dir == '{home}'* && ! -d $HOME ]] && dir=/var/tmp
dir=${dir//\{home\}/"$HOME"}
[[ $dir == /* ]] || dir=$start/$dir
# In the usual case the binary is there, and one look at it and its directory is enough.
if ! { cd -- "$dir" 2>/dev/null && intact "./$name" .; }; then
  [[ -d $dir ]] || error=$(umask 077 && mkdir -p -- "$dir" 2>&1) ||
    fail "cannot create $dir (${error##*: }); set artifacts.remote_work_dir to a directory that can be written"
  enter "$dir" || enter "$dir/muster-$UID" || enter "/var/tmp/muster-$UID" || enter "/tmp/muster-$UID" || enter "/dev/shm/muster-$UID" ||
    fail "neither $dir nor a temporary directory is private and allows execution; set artifacts.remote_work_dir to one that is"
  trap 'rm -f "$partial" ${claim:+"$claim"}' EXIT
  trap 'exit 1' PIPE
  if ! cached; then
    [[ -e $partial ]] || (umask 077 && : >"$partial")
    copy_installed "$4" "$5" "$6" || await_or_receive
  fi
  rm -f "$partial" ${claim:+"$claim"}
fi
# A file system need not note reads itself. Without -c, touch opens the file for writing, and nobody can start it meanwhile.
touch -ac "./$name" 2>/dev/null
read -r _ _ _ _ _ session _ </proc/$$/stat && say session "$session"
[[ $address ]] && say address "$address"
say start "$PWD/$name"
# The worker goes back to the login directory itself: from there the path could be swapped.
MUSTER_WORKER_ID=$marker exec -a muster "./$name" worker "$heartbeat" "$start"
