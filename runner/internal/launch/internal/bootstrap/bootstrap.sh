# shellcheck shell=bash disable=SC2154
# Runs on a node: puts muster's binary in place and execs it. The runner sets
# dir, binaries, address, chunk, timeout, marker and heartbeat first, and
# sends the binary on stdin if asked. Lines starting with "muster:" are for it.

say() { printf '\nmuster:%s\n' "$*"; }
fail() {
  say error "$*"
  exit 1
}

# Nobody else may have been able to write what is executed.
private() { [[ -O $1 && ! -L $1 && -z $(find "$1" -maxdepth 0 -perm /022) ]]; }
# So only damage is left to find, and a CRC does that in a tenth of the time of a hash.
intact() { [[ -f $1 ]] && private "$1" && [[ $(cksum <"$1") == "$crc $size" ]]; }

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

receive() {
  (umask 077 && : >"$partial")
  say send "$machine"
  for ((left = size; left > 0; left -= chunk)); do
    error=$(timeout "$timeout" dd bs=256K count="$((left < chunk ? left : chunk))" iflag=count_bytes,fullblock status=none 2>&1 >>"$partial") ||
      fail "cannot write muster's binary to $PWD (${error##*: }); free some space, or set artifacts.remote_work_dir"
  done
  chmod 700 "$partial"
  intact "$partial" || fail "muster's binary arrived damaged in $PWD"
  # On a shared home another node may be running its copy: never replace a good one.
  ln -T "$partial" "./$name" 2>/dev/null || { [[ -x ./$name ]] && intact "./$name"; } || mv -fT "$partial" "./$name" ||
    fail "cannot put muster's binary in place in $PWD"
  # Builds that have not been started for longer than any run may last.
  find . -maxdepth 1 -type f -user "$UID" -regextype posix-extended -regex '\./muster-[0-9a-f]{16}' -atime +60 -delete 2>/dev/null
}

machine=$(uname -sm)
[[ $machine && ${binaries[$machine]} ]] || {
  say architecture "$machine"
  exit 1
}
# shellcheck disable=SC2086 # three plain words; a here-string would need a temporary file
set -- ${binaries[$machine]}
name=$1 crc=$2 size=$3

start=$PWD partial=./.$marker
# Compute nodes often have no home directories.
[[ $dir == '{home}'* && ! -d $HOME ]] && dir=/var/tmp
dir=${dir//\{home\}/"$HOME"}
[[ $dir == /* ]] || dir=$start/$dir
[[ -d $dir ]] || error=$(umask 077 && mkdir -p -- "$dir" 2>&1) ||
  fail "cannot create $dir (${error##*: }); set artifacts.remote_work_dir to a directory that can be written"
enter "$dir" || enter "$dir/muster-$UID" || enter "/var/tmp/muster-$UID" || enter "/tmp/muster-$UID" || enter "/dev/shm/muster-$UID" ||
  fail "neither $dir nor a temporary directory is private and allows execution; set artifacts.remote_work_dir to one that is"

trap 'rm -f "$partial"' EXIT
trap 'exit 1' PIPE
{ [[ -x ./$name ]] && intact "./$name"; } || receive
[[ ! -e $partial ]] || rm -f "$partial"
# A file system need not note reads itself. Without -c, touch opens the file for writing, and nobody can start it meanwhile.
touch -ac "./$name" 2>/dev/null
read -r _ _ _ _ _ session _ </proc/$$/stat && say session "$session"
[[ $address ]] && say address "$address"
say start "$PWD/$name"
# The worker goes back to the login directory itself: from there the path could be swapped.
MUSTER_WORKER_ID=$marker exec -a muster "./$name" worker "$heartbeat" "$start"
